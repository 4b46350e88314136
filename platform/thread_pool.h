// The one pool that serves both the graph and the loops inside kernels.
// Thread-safe.

#ifndef WEFT_PLATFORM_THREAD_POOL_H_
#define WEFT_PLATFORM_THREAD_POOL_H_

#include <cstdint>
#include <memory>

#include "weft/platform/function_ref.h"

namespace weft {

class Workers;

// How many cores this process may use, by its affinity and its cgroup's quota.
int AvailableCores();

class ThreadPool {
 public:
  // `threads` counts the caller, so a pool of 1 starts no thread.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const;

  // Calls body(chunk) for each chunk in [0, chunks), on this thread and on any
  // idle workers, and returns when all have finished. Rethrows the first
  // exception, after which chunks may be skipped. Chunks must not wait for each
  // other. Calls may nest, and allocate nothing.
  void ParallelFor(int64_t chunks, FunctionRef<void(int64_t)> body);

  // For the scheduler alone.
  Workers& workers() { return *workers_; }

 private:
  std::unique_ptr<Workers> workers_;
};

}  // namespace weft

#endif  // WEFT_PLATFORM_THREAD_POOL_H_
