#include "weft/details/scheduler/scheduler.h"

#include <utility>

#include "weft/details/scheduler/feeder.h"
#include "weft/details/scheduler/host_tasks.h"
#include "weft/details/scheduler/progress.h"
#include "weft/details/scheduler/stream_tasks.h"
#include "weft/platform/error.h"
#include "weft/platform/workers.h"

namespace weft::details {

// The inside of a RunState.
class Execution {
 public:
  Execution(const Schedule& schedule, Workers& workers,
            std::span<Stream* const> streams)
      : schedule_(schedule),
        workers_(workers),
        progress_(schedule, workers),
        host_(schedule, workers, progress_),
        streams_(schedule, streams, progress_, host_) {}

  void Run(const Scheduler::Step& step,
           std::span<const std::unique_ptr<Feeder>> feeders) {
    const bool timed = !step.milliseconds.empty();
    if (timed && step.milliseconds.size() < schedule_.size()) {
      Fail(ErrorCode::kInvalidArgument, "room for ", step.milliseconds.size(),
           " times is too little for ", schedule_.size(), " tasks");
    }
    progress_.Begin(step);
    streams_.Begin();
    RunTasks(feeders);
    streams_.Drain();
    progress_.ThrowIfFailed();
    if (timed) streams_.ReadTimes(step.milliseconds);
  }

 private:
  // Returns when no other thread is at work on the step.
  void RunTasks(std::span<const std::unique_ptr<Feeder>> feeders) {
    const Workers::Attachment attachment(workers_, host_);
    for (int stream = 0; stream < std::ssize(feeders); ++stream) {
      if (!streams_.HasTasks(stream)) continue;
      progress_.Hold();
      feeders[stream]->Start(streams_);
    }
    host_.RunRoots();
    progress_.Drop();

    const auto over = [this] { return progress_.over(); };
    if (!workers_.WorkAsCaller(over, progress_.deadline())) {
      // A task that is running still uses the caller's data, so it must end.
      streams_.GiveUp();
      workers_.WorkAsCaller(over, kNever);
    }
  }

  const Schedule& schedule_;
  Workers& workers_;
  Progress progress_;
  HostTasks host_;
  StreamTasks streams_;
};

Scheduler::RunState::RunState(Scheduler& scheduler, const Schedule& schedule) {
  if (schedule.streams() > std::ssize(scheduler.streams_)) {
    Fail(ErrorCode::kInvalidArgument, "the schedule needs ", schedule.streams(),
         " streams, and there are ", scheduler.streams_.size());
  }
  execution_ = std::make_unique<Execution>(schedule, scheduler.pool_.workers(),
                                           scheduler.streams_);
}

Scheduler::RunState::RunState(RunState&&) noexcept = default;
Scheduler::RunState& Scheduler::RunState::operator=(RunState&&) noexcept =
    default;
Scheduler::RunState::~RunState() = default;

Scheduler::Scheduler(ThreadPool& pool, std::vector<Stream*> streams)
    : pool_(pool), streams_(std::move(streams)) {
  for (int stream = 0; stream < std::ssize(streams_); ++stream) {
    feeders_.push_back(std::make_unique<Feeder>(stream));
  }
}

Scheduler::~Scheduler() = default;

void Scheduler::Run(RunState& state, const Step& step) {
  state.execution_->Run(step, feeders_);
}

}  // namespace weft::details
