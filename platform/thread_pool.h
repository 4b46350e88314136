// The one pool that serves both the graph and the loops inside kernels.
// Thread-safe. An executor owns its pool, and lends it to kernels.

#ifndef WEFT_PLATFORM_THREAD_POOL_H_
#define WEFT_PLATFORM_THREAD_POOL_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "weft/platform/function_ref.h"

namespace weft {

class Workers;

// How many cores this process may use, by its affinity and its cgroup's quota.
int AvailableCores();

// Has one of the embedder's threads call `task`, at most once. It is called
// from any thread, its own tasks included, and must not wait for the task.
//
// A task returns when it finds no more work. weft never depends on one: if it
// runs late or never, others do the work, and it may outlive the executor.
using ExternalPool = std::function<void(std::function<void()> task)>;

class ThreadPool {
 public:
  // `threads` counts the caller, so a pool of 1 starts no thread. With
  // `external` it starts none either, and borrows the others as it needs them.
  explicit ThreadPool(int threads, ExternalPool external = {});
  ~ThreadPool();

  int size() const;

  // Calls body(chunk) for each chunk in [0, chunks), on this thread and on any
  // idle workers, and returns when all have finished. Rethrows the first
  // exception, after which chunks may be skipped. Chunks must not wait for each
  // other. Calls may nest, and allocate nothing, except to borrow a thread.
  void ParallelFor(int64_t chunks, FunctionRef<void(int64_t)> body);

  // For the scheduler alone; not part of the public API.
  Workers& workers() { return *workers_; }

 private:
  std::unique_ptr<Workers> workers_;
};

}  // namespace weft

#endif  // WEFT_PLATFORM_THREAD_POOL_H_
