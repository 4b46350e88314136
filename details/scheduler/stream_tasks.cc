#include "weft/details/scheduler/stream_tasks.h"

#include <algorithm>
#include <exception>
#include <mutex>
#include <thread>

#include "glog/logging.h"
#include "weft/platform/tuning.h"

namespace weft::details {
namespace {

// How long to sleep before the next poll, in a wait that began at `start`.
Clock::duration NapAfter(Clock::time_point start) {
  const Clock::duration waited = Clock::now() - start;
  if (waited < tuning::kBusyPolling) return {};
  return std::min<Clock::duration>(waited / tuning::kWaitedPerNap,
                                   tuning::kMaxNap);
}

}  // namespace

StreamTasks::StreamTasks(const Schedule& schedule,
                         std::span<Stream* const> streams, Progress& progress,
                         HostTasks& host)
    : schedule_(schedule),
      progress_(progress),
      host_(host),
      lanes_(streams.size()),
      events_(schedule.streams() > 0 ? schedule.size() : 0) {
  for (size_t i = 0; i < streams.size(); ++i) {
    lanes_[i].stream = streams[i];
    lanes_[i].end = streams[i]->NewEvent(false);
  }
  for (TaskId task = 0; task < events_.size(); ++task) {
    const int stream = schedule.node(task).stream;
    if (stream == Task::kNone) continue;
    bool awaited = false;
    bool watched = false;
    for (TaskId successor : schedule.successors(task)) {
      awaited |= schedule.node(successor).stream != stream;
      watched |= schedule.node(successor).stream == Task::kNone;
    }
    Lane& lane = lanes_[stream];
    if (awaited) events_[task] = lane.stream->NewEvent(false);
    if (watched) lane.watched.push_back(lane.tasks.size());
    lane.tasks.push_back(task);
  }
  for (Lane& lane : lanes_) FindStretches(lane);
}

void StreamTasks::FindStretches(Lane& lane) const {
  const auto waits_for_others = [this](TaskId task) {
    return std::ranges::any_of(schedule_.predecessors()[task], [&](TaskId t) {
      return schedule_.node(t).stream != schedule_.node(task).stream;
    });
  };
  for (size_t begin = 0, end = 1; end <= lane.tasks.size(); ++end) {
    if (end < lane.tasks.size() && !events_[lane.tasks[end - 1]] &&
        !waits_for_others(lane.tasks[end])) {
      continue;
    }
    if (end - begin > 1) lane.stretches.push_back({begin, end});
    begin = end;
  }
}

void StreamTasks::DropCaptures() {
  for (Lane& lane : lanes_) {
    for (Stretch& stretch : lane.stretches) {
      stretch = {stretch.begin, stretch.end};
    }
  }
}

void StreamTasks::Begin() {
  last_chance_ = kNever;
  const bool timed = !progress_.step().times.empty();
  for (Lane& lane : lanes_) {
    lane.issued = 0;
    lane.drained = false;
    lane.timers_read = 0;
    if (timed && !lane.anchor) lane.anchor = lane.stream->NewEvent(true);
    while (timed && lane.timers.size() < lane.tasks.size()) {
      lane.timers.push_back(
          {lane.stream->NewEvent(true), lane.stream->NewEvent(true)});
    }
    if (!lane.tasks.empty() &&
        schedule_.predecessors()[lane.tasks.front()].empty()) {
      progress_.MarkReadyToIssue(lane.tasks.front());
    }
  }
}

void StreamTasks::Feed(int stream) noexcept {
  try {
    FeedOrThrow(stream);
  } catch (...) {
    progress_.FailWithCurrentException();
  }
  progress_.Drop();
}

void StreamTasks::FeedOrThrow(int stream) {
  Lane& lane = lanes_[stream];
  WaitableCounter& ready_count = progress_.ready_on(stream);
  auto watched = lane.watched.begin();
  Clock::time_point polling_since = kNever;
  const Scheduler::Step& step = progress_.step();
  const bool replays =
      step.client && step.times.empty() && step.client->Repeats(stream);
  auto stretch = replays ? lane.stretches.begin() : lane.stretches.end();
  const bool blocks = stream == step.blocking_stream;
  // Its tasks wait for workers, one of which may share this thread's core.
  const Clock::duration spin =
      blocks ? Clock::duration() : Clock::duration(tuning::kFeederSpin);

  while (lane.issued < lane.tasks.size() || watched != lane.watched.end()) {
    const uint32_t ready = ready_count.value();
    if (progress_.failed()) return;
    const bool watching =
        watched != lane.watched.end() && *watched < lane.issued;
    // The host must not be kept from its work while the next task blocks.
    if (blocks && watching && events_[lane.tasks[*watched]]->Done()) {
      ReleaseOnHost(lane.tasks[*watched++]);
      polling_since = kNever;
      continue;
    }
    if (lane.issued < ready) {
      const bool at_stretch =
          stretch != lane.stretches.end() && stretch->begin == lane.issued;
      Issue(lane, at_stretch ? &*stretch++ : nullptr);
      continue;
    }
    if (!watching) {
      ready_count.WaitWhile(ready, spin);
      continue;
    }

    // Queuing comes before polling, on every stream. On sim, what the host has
    // seen finish is ordered before all later work, and would hide a race.
    const TaskId task = lane.tasks[*watched];
    if (progress_.nothing_to_issue() && events_[task]->Done()) {
      ReleaseOnHost(task);
      ++watched;
      polling_since = kNever;
      continue;
    }
    polling_since = std::min(polling_since, Clock::now());
    if (const auto nap = NapAfter(polling_since); nap.count() > 0) {
      CollectFailures();
      ready_count.WaitWhile(ready, {}, Clock::now() + nap);
    } else {
      std::this_thread::yield();
    }
  }
}

// Queues the next task, or all of `stretch` if it starts there and is captured.
void StreamTasks::Issue(Lane& lane, Stretch* stretch) {
  const Scheduler::Step& step = progress_.step();
  const size_t index = lane.issued;
  std::span<const TaskId> tasks(&lane.tasks[index], 1);
  std::shared_lock lock(failures_);
  if (progress_.failed()) return;
  try {
    if (stretch && !stretch->tried) Capture(lane, *stretch);
    const bool replays = stretch && stretch->captured;
    if (!step.times.empty()) {
      QueueTimed(lane, index);
    } else {
      WaitForOtherStreams(lane, tasks.front());
      if (replays) {
        tasks = {tasks.data(), stretch->end - index};
        step.client->Replay(tasks, *stretch->captured);
      } else {
        step.run.RunOne(tasks.front(), Workers::kCaller);
      }
    }
    if (events_[tasks.back()]) lane.stream->Record(*events_[tasks.back()]);
    lane.issued += tasks.size();
    for (TaskId task : tasks) ReleaseOnStreams(task);
    lock.unlock();
    if (step.client && !replays) step.client->AfterQueuing(tasks.front());
  } catch (...) {
    progress_.FailIn(tasks.front());
  }
}

void StreamTasks::Capture(const Lane& lane, Stretch& stretch) {
  stretch.tried = true;
  try {
    stretch.captured = lane.stream->Capture([&] {
      for (size_t i = stretch.begin; i < stretch.end; ++i) {
        progress_.step().run.RunOne(lane.tasks[i], Workers::kCaller);
      }
    });
  } catch (const std::exception& error) {
    // Nothing was queued, and the tasks will be one by one. If more is wrong
    // than that one of them cannot be captured, it fails again then.
    if (warned_.exchange(true)) return;
    LOG(WARNING) << "Part of a step could not be captured, so its kernels are "
                    "launched one by one, which is slower: "
                 << error.what();
  }
}

void StreamTasks::WaitForOtherStreams(const Lane& lane, TaskId task) const {
  for (TaskId before : schedule_.predecessors()[task]) {
    const int other = schedule_.node(before).stream;
    if (other != Task::kNone && other != schedule_.node(task).stream) {
      lane.stream->Wait(*events_[before]);
    }
  }
}

void StreamTasks::QueueTimed(Lane& lane, size_t index) const {
  const TaskId task = lane.tasks[index];
  TaskTime& time = progress_.step().times[task];
  if (index == 0) {
    lane.anchored_at = Clock::now();
    lane.stream->Record(*lane.anchor);
  }
  WaitForOtherStreams(lane, task);
  time.start = Clock::now();
  lane.stream->Record(*lane.timers[index].start);
  progress_.step().run.RunOne(task, Workers::kCaller);
  time.end = Clock::now();
  lane.stream->Record(*lane.timers[index].end);
}

void StreamTasks::ReleaseOnStreams(TaskId task) {
  for (TaskId successor : schedule_.successors(task)) {
    if (schedule_.node(successor).stream != Task::kNone &&
        progress_.Release(successor)) {
      progress_.MarkReadyToIssue(successor);
    }
  }
  progress_.MarkIssued();
}

void StreamTasks::ReleaseOnHost(TaskId task) {
  // Done is not succeeded, and the failure may be on a stream further back.
  CollectFailures();
  if (progress_.failed()) return;
  for (TaskId successor : schedule_.successors(task)) {
    if (schedule_.node(successor).stream == Task::kNone &&
        progress_.Release(successor)) {
      host_.Add(successor);
    }
  }
}

void StreamTasks::CollectFailures() {
  const std::lock_guard lock(failures_);
  for (Lane& lane : lanes_) {
    try {
      lane.stream->ThrowIfFailed();
    } catch (...) {
      progress_.FailWithCurrentException();
    }
  }
}

void StreamTasks::Drain() {
  if (lanes_.empty()) return;
  for (Lane& lane : lanes_) RecordEnd(lane);
  const Clock::time_point start = Clock::now();
  while (!PollEnds() && Clock::now() < last_chance_) {
    if (Clock::now() >= progress_.deadline()) GiveUp();
    if (const auto nap = NapAfter(start); nap.count() > 0) {
      CollectFailures();
      std::this_thread::sleep_for(nap);
    } else {
      std::this_thread::yield();
    }
  }
  CollectFailures();
}

// Without the event, the step would end while its work is running. A stream
// that fails twice is broken, and runs nothing.
void StreamTasks::RecordEnd(Lane& lane) {
  lane.drained = lane.tasks.empty();
  for (int attempt = 0; attempt < 2 && !lane.drained; ++attempt) {
    try {
      return lane.stream->Record(*lane.end);
    } catch (...) {
      progress_.FailWithCurrentException();
    }
  }
}

// Returns whether every stream has drained, or is too broken to say.
bool StreamTasks::PollEnds() {
  for (Lane& lane : lanes_) {
    try {
      lane.drained = lane.drained || lane.end->Done();
    } catch (...) {
      progress_.FailWithCurrentException();
      lane.drained = true;
    }
    if (!lane.drained) return false;
  }
  return true;
}

void StreamTasks::GiveUp() {
  if (last_chance_ != kNever) return;
  last_chance_ = Clock::now() + tuning::kAbortGrace;
  try {
    std::vector<TaskId> unfinished;
    host_.ListUnfinished(unfinished);
    const auto on_host = std::ssize(unfinished);
    for (const Lane& lane : lanes_) ListUnfinished(lane, unfinished);
    // The earliest is the likeliest to be holding up the others.
    std::sort(unfinished.begin() + on_host, unfinished.end());
    progress_.TimeOut(unfinished);
  } catch (...) {
    progress_.FailWithCurrentException();
  }
  for (Lane& lane : lanes_) lane.stream->Abort();
}

// Appends the tasks between the last event that is done and the next one.
void StreamTasks::ListUnfinished(const Lane& lane, std::vector<TaskId>& tasks) {
  if (lane.drained) return;
  const size_t issued = lane.issued;
  size_t begin = 0;
  size_t end = 0;
  while (end < lane.tasks.size() && end <= issued) {
    Event* event = events_[lane.tasks[end++]].get();
    if (event == nullptr || end > issued) continue;
    if (!event->Done()) break;
    begin = end;
  }
  for (size_t i = begin; i < end; ++i) tasks.push_back(lane.tasks[i]);
}

void StreamTasks::ReadTimes(std::span<TaskTime> times, int first_lane) {
  if (schedule_.streams() == 0) return;
  const Clock::time_point now = Clock::now();
  for (TaskId task = 0; task < schedule_.size(); ++task) {
    const int stream = schedule_.node(task).stream;
    if (stream == Task::kNone) continue;
    PlaceOnClock(lanes_[stream], task, times);
    times[task].lane = first_lane + stream;
  }
  // A device's clock is coarse and drifts, and must not contradict the host's.
  for (TaskId task = schedule_.size(); task-- > 0;) {
    if (schedule_.node(task).stream == Task::kNone) continue;
    TaskTime& time = times[task];
    time.end = std::min(time.end, now);
    for (TaskId successor : schedule_.successors(task)) {
      time.end = std::min(time.end, times[successor].start);
    }
    time.start = std::min(time.start, time.end);
  }
}

// Events tell only how long after the anchor they came. None can come before it
// was queued, nor a task's start before what it waits for has ended. If one
// seems to, the anchor was that much later than was thought.
void StreamTasks::PlaceOnClock(Lane& lane, TaskId task,
                               std::span<TaskTime> times) const {
  const auto since_anchor = [&lane](const Event& event) {
    return std::chrono::round<Clock::duration>(
        std::chrono::duration<double, std::milli>(
            event.MillisecondsSince(*lane.anchor)));
  };
  Clock::time_point earliest = times[task].start;
  for (TaskId before : schedule_.predecessors()[task]) {
    earliest = std::max(earliest, times[before].end);
  }
  const Timer& timer = lane.timers[lane.timers_read++];
  const Clock::duration start = since_anchor(*timer.start);
  const Clock::duration end = since_anchor(*timer.end);
  lane.anchored_at =
      std::max({lane.anchored_at, earliest - start, times[task].end - end});
  times[task] = {lane.anchored_at + start, lane.anchored_at + end};
}

}  // namespace weft::details
