#include "weft/platform/workers.h"

#include <exception>
#include <utility>

#include "weft/platform/error.h"
#include "weft/platform/tuning.h"

namespace weft {
namespace {

// Where help with this thread's loops is counted, if anywhere. A kernel calls
// ParallelFor() without saying which worker or task it is.
constinit thread_local std::atomic<int64_t>* help_account = nullptr;

}  // namespace

struct Workers::Loop {
  const int64_t chunks;
  const FunctionRef<void(int64_t)> body;
  std::atomic<int64_t>* const helped_ns = help_account;

  std::atomic<int64_t> next_chunk = 0;
  std::atomic<int64_t> helpers_wanted = chunks - 1;
  WaitableCounter helpers = {};
  std::atomic<bool> failed = false;
  std::exception_ptr error = nullptr;
  std::atomic<Loop*> older = nullptr;

  bool HasChunks() const {
    return next_chunk.load(std::memory_order_relaxed) < chunks;
  }
};

Workers::Attachment::Attachment(Workers& workers, Job& job)
    : workers_(workers), turn_(workers.job_turn_) {
  workers_.job_ = &job;
}

Workers::Attachment::~Attachment() {
  workers_.job_ = nullptr;
  SpinUntil([this] { return workers_.job_visitors_ == 0; });
}

Workers::HelpMeter::HelpMeter()
    : outer_(std::exchange(help_account, &nanoseconds_)) {}

Workers::HelpMeter::~HelpMeter() { help_account = outer_; }

Workers::Workers(int count, int cores, BorrowedThreads::Lender external)
    : cores_(cores), slots_(count) {
  if (external) {
    borrowed_ = std::make_unique<BorrowedThreads>(std::move(external));
  }
  for (int worker = 1; worker < count; ++worker) {
    ++idle_;
    slots_[worker].state = kAsleep;
    if (borrowed_) continue;
    try {
      threads_.emplace_back([this, worker] {
        Sleep(worker, kNever);
        WorkUntil(worker, [this] { return stopping_.load(); }, kNever);
      });
    } catch (...) {
      Stop();
      RethrowWithContext(StrCat("starting thread ", worker, " of ", count));
    }
  }
}

Workers::~Workers() { Stop(); }

void Workers::Stop() {
  stopping_ = true;
  for (int worker = 1; worker < size(); ++worker) Wake(worker);
  for (std::thread& thread : threads_) thread.join();
  if (borrowed_) borrowed_->Close();
}

bool Workers::WorkAsCaller(FunctionRef<bool()> done,
                           Clock::time_point deadline) {
  return WorkUntil(kCaller, done, deadline);
}

bool Workers::WorkUntil(int worker, FunctionRef<bool()> done,
                        Clock::time_point deadline) {
  while (true) {
    VisitJob([worker](Job& job) { job.RunReadyTasks(worker); });
    if (done()) return true;
    if (HelpWithLoop()) continue;
    if (deadline != kNever && Clock::now() >= deadline) return false;
    if (!Idle(worker, done, deadline)) return false;
  }
}

void Workers::VisitJob(FunctionRef<void(Job&)> visit) {
  if (job_ == nullptr) return;
  ++job_visitors_;
  // Only a job that is still attached now will wait for this visitor.
  if (Job* job = job_) visit(*job);
  --job_visitors_;
}

bool Workers::HasWork() {
  bool has_tasks = false;
  VisitJob([&](Job& job) { has_tasks = job.HasReadyTasks(); });
  if (has_tasks || loops_ == nullptr) return has_tasks;
  const std::lock_guard lock(loops_lock_);
  return FindLoop() != nullptr;
}

void Workers::ParallelFor(int64_t chunks, FunctionRef<void(int64_t)> body) {
  // Listed even if no worker is idle: one may be, long before the loop ends.
  Loop loop{chunks, body};
  {
    const std::lock_guard lock(loops_lock_);
    loop.older.store(loops_, std::memory_order_relaxed);
    loops_ = &loop;
  }
  RunChunks(loop);
  {
    const std::lock_guard lock(loops_lock_);
    std::atomic<Loop*>* link = &loops_;
    while (*link != &loop) link = &link->load()->older;
    link->store(loop.older, std::memory_order_release);
  }

  // Takes no other work meanwhile: the kernel that called is not finished.
  while (const uint32_t helpers = loop.helpers.value()) {
    loop.helpers.WaitWhile(helpers, tuning::kWorkerSpin);
  }
  if (loop.error) std::rethrow_exception(loop.error);
}

// Needs `loops_lock_`.
Workers::Loop* Workers::FindLoop() const {
  Loop* loop = loops_;
  while (loop != nullptr && !loop->HasChunks()) loop = loop->older;
  return loop;
}

bool Workers::HelpWithLoop() {
  if (loops_ == nullptr) return false;
  Loop* loop = nullptr;
  {
    const std::lock_guard lock(loops_lock_);
    loop = FindLoop();
    if (loop == nullptr) return false;
    loop->helpers.Add(1);
  }
  if (loop->helped_ns == nullptr) {
    RunChunks(*loop);
  } else {
    HelpMeter inner_loops;
    const Clock::time_point start = Clock::now();
    RunChunks(*loop);
    const std::chrono::nanoseconds spent = Clock::now() - start;
    *loop->helped_ns += spent.count() + inner_loops.TakeNanoseconds();
  }
  loop->helpers.Add(-1);
  return true;
}

void Workers::RunChunks(Loop& loop) {
  for (int i = 0; i < tuning::kWakeFanOut; ++i) {
    if (idle_ == 0 || !loop.HasChunks() || loop.helpers_wanted-- <= 0) break;
    if (!WakeAny(kSpinning) && awake_ < cores_) WakeAny(kAsleep);
  }
  try {
    for (int64_t chunk = 0; (chunk = loop.next_chunk++) < loop.chunks;) {
      loop.body(chunk);
    }
  } catch (...) {
    loop.next_chunk = loop.chunks;
    if (!loop.failed.exchange(true)) loop.error = std::current_exception();
  }
}

// Returns false if the thread has stopped being this worker.
bool Workers::Idle(int worker, FunctionRef<bool()> done,
                   Clock::time_point deadline) {
  std::atomic<uint32_t>& state = slots_[worker].state;
  ++idle_;
  state = kSpinning;
  if (done() || HasWork()) {
    Claim(worker);
    return true;
  }
  bool& slept_long = slots_[worker].slept_long;
  const Clock::duration spin = std::exchange(slept_long, false)
                                   ? tuning::kBriefSpin
                                   : tuning::kWorkerSpin;
  if (awake_ <= cores_ && SpinUntil([&] { return state == kBusy; }, spin)) {
    return true;
  }
  uint32_t spinning = kSpinning;
  if (state.compare_exchange_strong(spinning, kAsleep)) {
    --awake_;
    if (IsBorrowed(worker)) return false;
    const Clock::time_point start = Clock::now();
    Sleep(worker, deadline);
    slept_long = Clock::now() - start > tuning::kLongSleep;
  }
  return true;
}

void Workers::Sleep(int worker, Clock::time_point deadline) {
  const std::atomic<uint32_t>& state = slots_[worker].state;
  while (state == kAsleep) {
    FutexWait(state, kAsleep, deadline);
    if (deadline != kNever && Clock::now() >= deadline) Claim(worker);
  }
}

// Makes `worker` busy, and returns what it was.
Workers::State Workers::Claim(int worker) {
  std::atomic<uint32_t>& state = slots_[worker].state;
  if (state == kBusy) return kBusy;  // Leaves the cache line shared.
  const auto before = static_cast<State>(state.exchange(kBusy));
  if (before != kBusy) --idle_;
  if (before == kAsleep) ++awake_;
  return before;
}

// Returns whether `worker` was idle.
bool Workers::Wake(int worker) {
  const State before = Claim(worker);
  if (before == kAsleep && IsBorrowed(worker)) {
    Borrow(worker);
  } else if (before == kAsleep) {
    FutexWake(&slots_[worker].state);
  }
  return before != kBusy;
}

// Asks for a thread to be `worker`, which has been claimed.
void Workers::Borrow(int worker) {
  if (stopping_) return;
  const bool asked = borrowed_->Start([this, worker] {
    WorkUntil(worker, [this] { return stopping_.load(); }, kNever);
  });
  if (!asked) {
    --awake_;
    ++idle_;
    slots_[worker].state = kAsleep;
  }
  Wake(kCaller);
}

// Favours low numbers, so that workers that are not needed stay asleep.
bool Workers::WakeAny(State state) {
  for (int worker = 0; worker < size(); ++worker) {
    if (slots_[worker].state == state && Wake(worker)) return true;
  }
  return false;
}

void Workers::WakeCaller() { Wake(kCaller); }

void Workers::WakeForTask(int preferred) {
  // Sleepers come last: a worker that falls asleep meanwhile is still found.
  if (idle_ == 0 || Wake(preferred) || WakeAny(kSpinning)) return;
  WakeAny(kAsleep);
}

}  // namespace weft
