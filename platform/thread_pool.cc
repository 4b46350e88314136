#include "weft/platform/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "weft/platform/cgroup.h"
#include "weft/platform/error.h"
#include "weft/platform/limits.h"
#include "weft/platform/workers.h"

namespace weft {
namespace {

int CoresInAffinityMask() {
  // One cpu_set_t holds 1,024 cores, and Linux supports 8,192.
  std::array<cpu_set_t, 8> mask{};
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) {
    return static_cast<int>(std::thread::hardware_concurrency());
  }
  return CPU_COUNT_S(sizeof(mask), mask.data());
}

}  // namespace

int AvailableCores() {
  const int cores = std::max(CoresInAffinityMask(), 1);
  return std::min(cores, CgroupCoreLimit().value_or(cores));
}

ThreadPool::ThreadPool(int threads, ExternalPool external) {
  if (threads < 1 || threads > kMaxThreads) {
    Fail(ErrorCode::kInvalidArgument,
         "the number of threads must be from 1 to ", kMaxThreads, ", not ",
         threads);
  }
  workers_ = std::make_unique<Workers>(
      threads, threads > 1 ? AvailableCores() : 1, std::move(external));
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::size() const { return workers_->size(); }

void ThreadPool::ParallelFor(int64_t chunks, FunctionRef<void(int64_t)> body) {
  if (chunks > 1 && size() > 1) {
    workers_->ParallelFor(chunks, body);
  } else {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) body(chunk);
  }
}

}  // namespace weft
