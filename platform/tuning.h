// The constants that trade latency against wasted work, each with its reason.
// None of them affects a result.

#ifndef WEFT_PLATFORM_TUNING_H_
#define WEFT_PLATFORM_TUNING_H_

#include <chrono>
#include <cstddef>

namespace weft::tuning {

// How long an idle worker spins before it sleeps. It spans the gap between two
// steps and most waits at a collective, so a training loop wakes no thread;
// after a longer wait, the tens of microseconds that a wake takes hardly count.
inline constexpr std::chrono::microseconds kWorkerSpin{1000};

// Likewise for a stream's feeder. Feeders come on top of the pool, and so may
// be spinning on a core that a worker needs.
inline constexpr std::chrono::microseconds kFeederSpin{100};

// A spinning thread keeps its core this long, then offers it to other threads
// between looks: the one it waits for may be among them.
inline constexpr std::chrono::microseconds kSpinBeforeYield{20};

// Each thread that joins a loop calls this many more, so that a large pool
// starts in logarithmic time and no thread pays for all the wakes.
inline constexpr int kWakeFanOut = 2;

// Roughly what a wake costs the waker. Ready tasks that add up to less are not
// shared.
inline constexpr float kWakeNanoseconds = 5000;

// The least that a task costs, whatever its estimate says.
inline constexpr float kMinTaskNanoseconds = 50;

// How many ready tasks a worker may keep to itself. It searches them linearly.
inline constexpr size_t kMaxHeldTasks = 32;

// How long a task is left for its idle home worker before another takes it:
// ample for one that spins, too short for one that has lost its core.
inline constexpr std::chrono::microseconds kStealPatience{5};

// Events are polled without a break for this long, since the shortest sleep
// would add a noticeable share to a short step. After that each sleep is a
// small part of the time waited so far, up to a limit.
inline constexpr std::chrono::microseconds kBusyPolling{2000};
inline constexpr int kWaitedPerNap = 32;
inline constexpr std::chrono::microseconds kMaxNap{1000};

// How long aborted streams get to finish before a step is given up without
// them.
inline constexpr std::chrono::seconds kAbortGrace{2};

// Edges visited in the search for implied ones: a few tenths of a second at
// worst, and enough to be exact for 50,000 tasks with three edges each.
inline constexpr size_t kImpliedEdgeBudget = size_t{1} << 27;

// The part of a value that one worker moves at a time in a host collective:
// microseconds of work, so claiming it is free, yet a megabyte still divides
// evenly among workers. Anything smaller stays on the calling thread.
inline constexpr size_t kCollectiveChunkBytes = size_t{64} << 10;

// Each of the copy communicator's two buffers. A GPU takes about as long to
// move this much as the host takes to queue the move.
inline constexpr size_t kCopyScratchBytes = size_t{2} << 20;

}  // namespace weft::tuning

#endif  // WEFT_PLATFORM_TUNING_H_
