#include "weft/platform/wait.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <thread>

#include "weft/platform/tuning.h"

namespace weft {
namespace {

// About a microsecond's worth.
constexpr int kLooksPerClockRead = 32;

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

}  // namespace

bool SpinUntil(FunctionRef<bool()> condition, Clock::duration limit) {
  if (condition()) return true;
  const Clock::time_point start = Clock::now();
  for (Clock::duration spent{}; spent < limit; spent = Clock::now() - start) {
    if (spent > tuning::kSpinBeforeYield) std::this_thread::yield();
    for (int look = 0; look < kLooksPerClockRead; ++look) {
      if (condition()) return true;
      Pause();
    }
  }
  return false;
}

void FutexWait(const std::atomic<uint32_t>& word, uint32_t value,
               Clock::time_point deadline) {
  // FUTEX_WAIT_BITSET takes a time on the monotonic clock, not a duration.
  const Clock::duration time = deadline.time_since_epoch();
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const timespec limit{seconds.count(),
                       std::chrono::nanoseconds(time - seconds).count()};
  syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, value,
          deadline == kNever ? nullptr : &limit, nullptr,
          FUTEX_BITSET_MATCH_ANY);
}

void FutexWake(const std::atomic<uint32_t>* word) {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

void WaitableCounter::WaitWhile(uint32_t seen, Clock::duration spin,
                                Clock::time_point deadline) {
  if (SpinUntil([&] { return value() != seen; }, spin)) return;
  uint32_t awake = seen * kOne;
  if (!word_.compare_exchange_strong(awake, awake | kAsleep)) return;
  FutexWait(word_, awake | kAsleep, deadline);
  word_.fetch_and(~kAsleep);
}

}  // namespace weft
