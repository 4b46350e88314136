#include "weft/framework/step_queue.h"

#include <exception>
#include <optional>
#include <utility>

#include "weft/framework/core/turn.h"
#include "weft/platform/error.h"

namespace weft {

// Never destroyed under `mutex_`: that waits for a callback, which takes it.
struct StepQueue::Entry {
  void Finish(FunctionRef<std::vector<Tensor>()> take) {
    std::vector<Tensor> tensors;
    std::exception_ptr error;
    try {
      tensors = take();
    } catch (...) {
      error = std::current_exception();
    }
    step = nullptr;
    if (error) return results.set_exception(std::move(error));
    results.set_value(std::move(tensors));
  }

  Step step;
  std::promise<std::vector<Tensor>> results;
  std::optional<std::stop_callback<std::function<void()>>> on_withdrawal;
};

StepQueue::Front::Front(StepQueue& queue, FunctionRef<void()> check)
    : queue_(queue) {
  std::unique_lock lock(queue.mutex_);
  ticket_ = queue.next_ticket_++;
  try {
    while (queue.front_ != ticket_) {
      check();
      queue.changed_.wait_for(lock, Turn::kBetweenChecks);
    }
  } catch (...) {
    queue.Leave(ticket_);
    throw;
  }
}

StepQueue::Front::~Front() {
  const std::scoped_lock lock(queue_.mutex_);
  queue_.Leave(ticket_);
}

std::future<std::vector<Tensor>> StepQueue::Add(
    Step step, const std::stop_token& withdraw) try {
  const auto entry = std::make_shared<Entry>(std::move(step));
  std::future results = entry->results.get_future();
  std::unique_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = std::thread([this] { Serve(); });
  added_.emplace(next_ticket_, entry);
  const uint64_t ticket = next_ticket_++;
  changed_.notify_all();
  lock.unlock();
  entry->on_withdrawal.emplace(withdraw, [this, ticket] { Withdraw(ticket); });
  return results;
} catch (...) {
  RethrowWithContext("queuing a step");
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
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] {
      return added_.contains(front_) || (closed_ && added_.empty());
    });
    if (added_.empty()) return;
    std::shared_ptr<Entry> entry = std::move(added_.extract(front_).mapped());
    lock.unlock();
    entry->Finish(entry->step);
    entry.reset();
    lock.lock();
    Leave(front_);
  }
}

void StepQueue::Withdraw(uint64_t ticket) {
  std::unique_lock lock(mutex_);
  const auto found = added_.extract(ticket);
  if (found.empty()) return;
  Leave(ticket);
  lock.unlock();
  found.mapped()->Finish([]() -> std::vector<Tensor> {
    Fail(ErrorCode::kCancelled, "cancelled while waiting for another step");
  });
}

void StepQueue::Leave(uint64_t ticket) {
  if (ticket == front_) {
    do {
      ++front_;
    } while (left_early_.erase(front_) > 0);
  } else {
    left_early_.insert(ticket);
  }
  // Not for a caller's steps alone, which would wake an idle thread each time.
  if (front_ != next_ticket_ || closed_) changed_.notify_all();
}

}  // namespace weft
