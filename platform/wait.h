// Ways for a thread to wait: by spinning, by sleeping, and by one and then the
// other. Unlike std::atomic::wait, they take a deadline and a spin time.

#ifndef WEFT_PLATFORM_WAIT_H_
#define WEFT_PLATFORM_WAIT_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "weft/platform/function_ref.h"

namespace weft {

inline constexpr size_t kCacheLine = 64;

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNever = Clock::time_point::max();

// Returns whether `condition` came true within about `limit`.
bool SpinUntil(FunctionRef<bool()> condition,
               Clock::duration limit = Clock::duration::max());

// Sleeps if `word` holds `value`, until a FutexWake() or the deadline. May also
// return for no reason.
void FutexWait(const std::atomic<uint32_t>& word, uint32_t value,
               Clock::time_point deadline);

// Uses only the address, so `word` may have been destroyed.
void FutexWake(const std::atomic<uint32_t>* word);

// For sections of a few instructions.
class SpinLock {
 public:
  void lock() {
    while (locked_.exchange(true, std::memory_order_acquire)) {
      SpinUntil([this] { return !locked_.load(std::memory_order_relaxed); });
    }
  }
  void unlock() { locked_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> locked_ = false;
};

// A 31-bit counter that any thread may change and one thread may wait on. A
// change makes a system call only if that thread is asleep.
class WaitableCounter {
 public:
  uint32_t value() const { return word_.load() / kOne; }

  // The waiter may destroy the counter as soon as it sees the new value.
  void Add(int change) {
    const std::atomic<uint32_t>* address = &word_;
    const uint32_t before =
        word_.fetch_add(static_cast<uint32_t>(change) * kOne);
    if ((before & kAsleep) != 0) FutexWake(address);
  }

  // Not while anyone waits.
  void Reset() { word_.store(0); }

  // Spins and then sleeps while the value is `seen`. May return early.
  void WaitWhile(uint32_t seen, Clock::duration spin,
                 Clock::time_point deadline = kNever);

 private:
  static constexpr uint32_t kAsleep = 1;
  static constexpr uint32_t kOne = 2;

  std::atomic<uint32_t> word_ = 0;
};

}  // namespace weft

#endif  // WEFT_PLATFORM_WAIT_H_
