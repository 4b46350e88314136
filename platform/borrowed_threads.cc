#include "weft/platform/borrowed_threads.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace weft {
namespace {

// Work goes to whoever takes it first: the pool's thread, or its sender.
struct Parcel {
  bool Take() { return !taken.exchange(true); }

  std::function<void()> work;
  std::atomic<bool> taken = false;
};

// The one that this thread is handing to a pool.
constinit thread_local const Parcel* being_sent = nullptr;

}  // namespace

struct BorrowedThreads::Gate {
  void Admit(const std::function<void()>& work) {
    std::unique_lock lock(mutex);
    if (closed) return;
    ++inside;
    lock.unlock();
    work();
    lock.lock();
    if (--inside == 0) emptied.notify_all();
  }

  std::mutex mutex;
  std::condition_variable emptied;
  int inside = 0;
  bool closed = false;
};

BorrowedThreads::BorrowedThreads(Lender lender)
    : lender_(std::move(lender)), gate_(std::make_shared<Gate>()) {}

bool BorrowedThreads::Offer(std::function<void()> work) {
  const auto parcel = std::make_shared<Parcel>(std::move(work));
  const Parcel* const outer = std::exchange(being_sent, parcel.get());
  bool refused = false;
  try {
    lender_([gate = gate_, parcel] {
      if (being_sent == parcel.get()) {
        being_sent = nullptr;  // Tells the sender, further up this stack.
      } else if (parcel->Take()) {
        gate->Admit(parcel->work);
      }
    });
  } catch (...) {
    refused = true;
  }
  if (std::exchange(being_sent, outer) == nullptr) refused = true;
  return !(refused && parcel->Take());
}

void BorrowedThreads::Close() {
  std::unique_lock lock(gate_->mutex);
  gate_->closed = true;
  gate_->emptied.wait(lock, [this] { return gate_->inside == 0; });
}

}  // namespace weft
