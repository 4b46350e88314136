#include "weft/framework/step_queue.h"

#include <exception>
#include <utility>

#include "weft/framework/core/turn.h"
#include "weft/platform/error.h"

namespace weft {
namespace {

constinit thread_local const StepQueue* serving = nullptr;

}  // namespace

std::future<std::vector<Tensor>> StepQueue::Add(Step step) try {
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = std::thread([this] { Serve(); });
  auto results = waiting_.emplace_back(std::move(step)).results.get_future();
  ++added_;
  changed_.notify_all();
  return results;
} catch (...) {
  RethrowWithContext("queuing a step");
}

void StepQueue::WaitForEarlier(FunctionRef<void()> check) {
  if (serving == this) return;
  std::unique_lock lock(mutex_);
  for (const uint64_t earlier = added_; finished_ < earlier;) {
    check();
    changed_.wait_for(lock, Turn::kBetweenChecks);
  }
}

void StepQueue::Close() {
  {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }
  if (thread_.joinable()) thread_.join();
}

void StepQueue::Serve() {
  serving = this;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return closed_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    Entry entry = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    Take(std::move(entry));
    lock.lock();
    ++finished_;
    changed_.notify_all();
  }
}

void StepQueue::Take(Entry entry) {
  std::vector<Tensor> results;
  std::exception_ptr error;
  try {
    results = entry.step();
  } catch (...) {
    error = std::current_exception();
  }
  entry.step = nullptr;
  if (error) {
    entry.results.set_exception(std::move(error));
  } else {
    entry.results.set_value(std::move(results));
  }
}

}  // namespace weft
