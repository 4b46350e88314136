#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "weft/details/scheduler/leftover_work.h"
#include "weft/platform/backends.h"
#include "weft/tests/details/scheduler/graphs.h"
#include "weft/tests/support/testing.h"

namespace weft::details {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

// Lets every stream but the last be replayed, and notes what is.
class Replays final : public StreamClient {
 public:
  bool Repeats(int stream) const override { return stream < 2; }
  void AfterQueuing(TaskId) override {}
  void Replay(std::span<const TaskId> tasks, CapturedWork& work) override {
    work.Replay();
    const std::lock_guard lock(mutex_);
    seen_.emplace(tasks.begin(), tasks.end());
  }

  std::set<std::vector<TaskId>> Take() { return std::exchange(seen_, {}); }

 private:
  std::mutex mutex_;
  std::set<std::vector<TaskId>> seen_;
};

// Runs a graph on the host and on sim streams. Each task's work declares that
// it writes a cell of its own and reads the cells of its `after`.
class SimRunner {
 public:
  SimRunner(const std::vector<Task>& tasks, int threads, uint64_t seed)
      : tasks_(tasks),
        cells_(tasks.size()),
        devices_(OpenDevices(ParsePlaces("sim:0-2"), seed)),
        runner_(tasks, threads, OpenStreams()) {}

  // Makes `reader` read `cell` without telling the scheduler.
  void AddHiddenRead(TaskId reader, TaskId cell) {
    tasks_[reader].after.push_back(cell);
  }

  // Every later step must then have the same `work`.
  void ReplayFor(StreamClient& client) { runner_.client = &client; }

  void Run(FunctionRef<void(TaskId)> work, double seconds = 60,
           std::span<TaskTime> times = {}) {
    const auto run = [&](TaskId task, int) {
      if (tasks_[task].stream == Task::kNone) return work(task);
      std::vector<Access> accesses = {{&cells_[task], 1, true}};
      for (TaskId before : tasks_[task].after) {
        accesses.push_back({&cells_[before], 1, false});
      }
      streams_[tasks_[task].stream]->Launch("work", accesses,
                                            [work, task] { work(task); });
    };
    runner_.Run(run, seconds, times);
  }

 private:
  std::vector<Stream*> OpenStreams() {
    std::vector<Stream*> streams;
    streams.reserve(devices_.size());
    for (const auto& device : devices_) {
      streams.push_back(streams_.emplace_back(device->NewStream()).get());
    }
    return streams;
  }

  std::vector<Task> tasks_;
  std::vector<char> cells_;
  std::vector<std::shared_ptr<Device>> devices_;
  std::vector<std::unique_ptr<Stream>> streams_;
  Runner runner_;
};

// Takes no work of its own.
class EventsOnlyStream : public Stream {
 public:
  void Wait(const Event&) override {}
  void Copy(void*, const void*, size_t) override {}
  void Accumulate(void*, const void*, int64_t, DataType, Reduction) override {}
  void Launch(std::string_view, std::vector<Access>,
              std::function<void()>) override {}
  void ThrowIfFailed() override {}
};

// Holds its feeder up before each of the first `delays` events, as losing the
// core would. Work takes it `backlog`, while the feeder goes on.
class DelayingStream final : public EventsOnlyStream {
 public:
  using Clock = std::chrono::steady_clock;

  std::unique_ptr<Event> NewEvent(bool) override {
    return std::make_unique<Point>();
  }
  void Record(Event& event) override {
    if (times.size() < delays) std::this_thread::sleep_for(5ms);
    times.push_back(Clock::now() + backlog);
    static_cast<Point&>(event).time = times.back();
  }

  size_t delays = 0;
  Clock::duration backlog = {};
  std::vector<Clock::time_point> times;  // The true ones of its events.

 private:
  struct Point final : Event {
    bool Done() override { return Clock::now() >= time; }
    double MillisecondsSince(const Event& earlier) const override {
      const auto since = time - static_cast<const Point&>(earlier).time;
      return std::chrono::duration<double, std::milli>(since).count();
    }

    Clock::time_point time;
  };
};

// Finishes its work at once until Hang(), and then not until it is aborted.
class HangingStream final : public EventsOnlyStream {
 public:
  void Hang() { hung_ = true; }
  bool hung() const { return hung_; }
  void IgnoreAbort() { abortable_ = false; }

  std::unique_ptr<Event> NewEvent(bool) override {
    return std::make_unique<Point>(*this);
  }
  void Record(Event& event) override {
    static_cast<Point&>(event).after_hang = hung_;
  }
  void Abort() noexcept override { hung_ = hung_ && !abortable_; }

 private:
  struct Point final : Event {
    explicit Point(const HangingStream& owner) : stream(owner) {}
    bool Done() override { return !after_hang || !stream.hung(); }
    double MillisecondsSince(const Event&) const override { return 0; }

    const HangingStream& stream;
    bool after_hang = false;
  };

  std::atomic<bool> hung_ = false;
  bool abortable_ = true;
};

TEST(StreamTasks, RandomGraphsRunInOrderWithoutRaces) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    const auto tasks = RandomGraph(seed * 4, 1 + seed % 3, seed);
    SimRunner runner(tasks, 1 + seed % 4, seed);
    std::vector<int> runs(tasks.size());
    int step = 0;
    const auto work = [&](TaskId task) {
      for (TaskId before : tasks[task].after) EXPECT_EQ(runs[before], step);
      ++runs[task];
    };
    Replays replays;
    while (++step <= 4) {
      if (step == 3) runner.ReplayFor(replays);
      runner.Run(work);
      ASSERT_THAT(runs, Each(step));
    }
  }
}

// On stream 0, the host waits for task 2, and task 6 waits for another stream.
class ReplayingTest : public ::testing::Test {
 protected:
  using Tasks = std::vector<TaskId>;

  ReplayingTest() { runner_.client = &replays_; }

  // Returns the tasks on stream 0 whose host code ran.
  Tasks Run(std::span<TaskTime> times = {}) {
    Tasks called;
    Tasks done;
    done_ = &done;
    const auto run = [&](TaskId task, int) {
      if (runner_.schedule.node(task).stream != 0) return;
      called.push_back(task);
      // A stream that is capturing refuses this.
      if (task == uncapturable_) first_->Record(*event_);
      first_->Launch("work", {}, [this, task] { done_->push_back(task); });
    };
    runner_.Run(run, 60, times);
    EXPECT_THAT(done, ElementsAre(0, 1, 2, 3, 6, 7, 8));
    return called;
  }

  std::shared_ptr<Device> device_ = OpenDevices(ParsePlaces("sim"), 0)[0];
  std::unique_ptr<Stream> first_ = device_->NewStream();
  std::unique_ptr<Stream> second_ = device_->NewStream();
  std::unique_ptr<Stream> third_ = device_->NewStream();
  std::unique_ptr<Event> event_ = first_->NewEvent(false);
  Replays replays_;
  Runner runner_{{{.stream = 0},
                  {.stream = 0},
                  {.stream = 0},
                  {.stream = 0},
                  {.stream = 2},
                  {.stream = 2},
                  {.after = {5}, .stream = 0},
                  {.stream = 0},
                  {.stream = 0},
                  {.after = {2}}},
                 1,
                 {first_.get(), second_.get(), third_.get()}};
  std::optional<TaskId> uncapturable_;
  Tasks* done_ = nullptr;
};

TEST_F(ReplayingTest, StretchesEndAtEventsAndWaitsAndAreCapturedOnce) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(Run(), ElementsAre(0, 1, 2, 3, 6, 7, 8));
    EXPECT_THAT(Run(), ElementsAre(3));
    EXPECT_THAT(replays_.Take(), ElementsAre(Tasks{0, 1, 2}, Tasks{6, 7, 8}));
    runner_.state.DropCaptures();
  }
}

TEST_F(ReplayingTest, ATimedStepReplaysNothing) {
  Run();
  replays_.Take();
  std::vector<TaskTime> times(10);
  EXPECT_THAT(Run(times), ElementsAre(0, 1, 2, 3, 6, 7, 8));
  EXPECT_THAT(replays_.Take(), IsEmpty());
  EXPECT_THAT(Run(), ElementsAre(3));
}

TEST_F(ReplayingTest, AStretchThatCannotBeCapturedIsQueuedTaskByTask) {
  uncapturable_ = 7;
  EXPECT_THAT(Run(), ElementsAre(0, 1, 2, 3, 6, 7, 6, 7, 8));
  EXPECT_THAT(Run(), ElementsAre(3, 6, 7, 8));
}

TEST(StreamTasks, AMissingEdgeIsReportedHoweverTheFeedersAreTimed) {
  const std::vector<Task> tasks = {
      {.stream = 0}, {.stream = 1}, {.after = {0}}};
  for (uint64_t seed = 0; seed < 50; ++seed) {
    SimRunner runner(tasks, 2, seed);
    runner.AddHiddenRead(1, 0);
    EXPECT_THAT([&] { runner.Run([](TaskId) {}); },
                ThrowsError(ErrorCode::kFailed, "nothing orders the two"));
  }
}

TEST(StreamTasks, AnErrorFromAnyTaskStopsItsSuccessorsButNotTheNextStep) {
  const auto tasks = RandomGraph(40, 3, 2);
  const auto before = Ancestors(tasks);
  SimRunner runner(tasks, 3, 0);
  for (TaskId bad = 0; bad < tasks.size(); ++bad) {
    const auto work = [&](TaskId task) {
      EXPECT_FALSE(before[task][bad]);
      if (task == bad) Fail(ErrorCode::kNotFound, "gone");
    };
    EXPECT_THAT([&] { runner.Run(work); },
                ThrowsError(ErrorCode::kNotFound, ": gone"));

    std::vector<int> runs(tasks.size());
    runner.Run([&](TaskId task) { ++runs[task]; });
    ASSERT_THAT(runs, Each(1));
  }
}

TEST(StreamTasks, AnErrorInQueuingNamesTheTaskAndDrainsTheStream) {
  const auto devices = OpenDevices(ParsePlaces("sim"), 0);
  const auto stream = devices[0]->NewStream();
  Runner runner(std::vector(3, Task{.stream = 0}), 1, {stream.get()});
  int finished = 0;
  const auto run = [&](TaskId task, int) {
    if (task == 1) Fail(ErrorCode::kUnsupported, "no kernel");
    stream->Launch("work", {}, [&] { ++finished; });
  };
  EXPECT_THAT([&] { runner.Run(run); },
              ThrowsError(ErrorCode::kUnsupported, "<1>: no kernel"));
  EXPECT_EQ(finished, 1);
}

TEST(StreamTasks, TimesTasksOnTheHostAndOnStreams) {
  SimRunner runner({{}, {.after = {0}, .stream = 0}, {.stream = 2}}, 2, 0);
  std::vector<TaskTime> times(3);
  const auto before = std::chrono::steady_clock::now();
  runner.Run([](TaskId) { std::this_thread::sleep_for(2ms); }, 60, times);
  const auto after = std::chrono::steady_clock::now();
  for (const TaskTime& time : times) {
    EXPECT_TRUE(time.end - time.start >= 2ms);  // Queuing takes far less.
    EXPECT_TRUE(time.start >= before && time.end <= after);
  }
  EXPECT_TRUE(times[1].start >= times[0].end);
  EXPECT_LT(times[0].lane, 2);
  EXPECT_EQ(times[1].lane, 2 + 0);
  EXPECT_EQ(times[2].lane, 2 + 2);
}

// The stream's events are the anchor, the task's start and the task's end.
TEST(StreamTasks, ALateAnchorDoesNotMoveAStartBeforeItWasQueued) {
  DelayingStream stream;
  stream.delays = 1;
  Runner runner({{.stream = 0}}, 1, {&stream});
  std::vector<TaskTime> times(1);
  runner.Run([&](TaskId, int) { stream.backlog = 10ms; }, 60, times);
  EXPECT_TRUE(times[0].start >= stream.times[0]);
  EXPECT_TRUE(times[0].start <= stream.times[1]);
}

TEST(StreamTasks, ALateStartDoesNotMoveAnEndBeforeItWasQueued) {
  DelayingStream stream;
  stream.delays = 2;
  Runner runner({{.stream = 0}}, 1, {&stream});
  std::vector<TaskTime> times(1);
  DelayingStream::Clock::time_point queued;
  const auto run = [&](TaskId, int) {
    std::this_thread::sleep_for(1ms);
    queued = DelayingStream::Clock::now();
  };
  runner.Run(run, 60, times);
  EXPECT_TRUE(times[0].end >= queued);
  EXPECT_TRUE(times[0].end <= stream.times[2]);
}

TEST(StreamTasks, AHungStreamIsNamedAndAborted) {
  // The hang is met in draining the stream, and in waiting to run a host task.
  for (TaskId last_watched : {0, 1}) {
    HangingStream stream;
    Runner runner({{.stream = 0},
                   {.stream = 0},
                   {.after = {0}},
                   {.after = {last_watched}}},
                  1, {&stream});
    const auto run = [&](TaskId task, int) {
      if (task == 1) stream.Hang();
    };
    EXPECT_THAT([&] { runner.Run(run, 0.5); },
                ThrowsError(ErrorCode::kTimeout, "unfinished: <1>"));
    EXPECT_FALSE(stream.hung());
    EXPECT_NO_THROW(runner.Run([](TaskId, int) {}));
  }
}

TEST(StreamTasks, AFeederStuckInTheDriverIsFreedByTheAbort) {
  HangingStream stream;
  stream.Hang();
  Runner runner({{.stream = 0}}, 1, {&stream});
  const auto run = [&](TaskId, int) {
    while (stream.hung()) std::this_thread::sleep_for(1ms);
  };
  EXPECT_THAT([&] { runner.Run(run, 0.1); },
              ThrowsError(ErrorCode::kTimeout, "unfinished: <0>"));
}

TEST(StreamTasks, GivesUpOnAStreamThatIgnoresTheAbort) {
  HangingStream stream;
  stream.Hang();
  stream.IgnoreAbort();
  Runner runner({{.stream = 0}}, 1, {&stream});
  EXPECT_THAT([&] { runner.Run([](TaskId, int) {}, 0.1); },
              ThrowsError(ErrorCode::kTimeout, "unfinished: <0>"));
}

TEST(StreamTasks, ACancellationFreesAStepFromAHungStream) {
  // The hang is met in draining the stream, and in waiting to run a host task.
  for (int last : {0, Task::kNone}) {
    HangingStream stream;
    Runner runner({{.stream = 0}, {.after = {0}, .stream = last}}, 1,
                  {&stream});
    std::jthread canceller([&] {
      while (!stream.hung()) std::this_thread::sleep_for(1ms);
      std::this_thread::sleep_for(20ms);
      runner.stop.request_stop();
    });
    const auto run = [&](TaskId task, int) {
      if (task == 0) stream.Hang();
    };
    EXPECT_THAT([&] { runner.Run(run, /*seconds=*/1e6); },
                ThrowsError(ErrorCode::kCancelled, "cancelled"));
    canceller.join();
    EXPECT_FALSE(stream.hung());
    runner.stop = {};
    EXPECT_NO_THROW(runner.Run([](TaskId, int) {}));
  }
}

TEST(StreamTasks, SlowWorkOnSimTimesOut) {
  SimRunner runner(std::vector(1000, Task{.stream = 0}), 1, 0);
  const auto slow = [](TaskId) { std::this_thread::sleep_for(20ms); };
  EXPECT_THAT([&] { runner.Run(slow, 0.1); },
              ThrowsError(ErrorCode::kTimeout, "unfinished: <0>"));
  EXPECT_NO_THROW(runner.Run([](TaskId) {}));
}

TEST(StreamTasks, AStepAllocatesNothing) {
  HangingStream a;
  HangingStream b;
  Runner runner(RandomGraph(100, 2, 0), 2, {&a, &b});
  const int64_t before = AllocationsSoFar();
  runner.Run([](TaskId, int) {});
  EXPECT_EQ(AllocationsSoFar(), before);
}

TEST(StreamTasks, RefusesAScheduleWithTooManyStreams) {
  EXPECT_THAT([] { const Runner runner({{.stream = 1}}, 1); },
              ThrowsError(ErrorCode::kInvalidArgument, "needs 2 streams"));
}

TEST(LeftoverWork, HoldsUpTheNextStepUntilItEnds) {
  HangingStream stream;
  stream.Hang();
  LeftoverWork leftovers;
  leftovers.Add(stream);
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { leftovers.Wait(1ms); },
                ThrowsError(ErrorCode::kTimeout, "still running"));
  }
  stream.Abort();
  EXPECT_NO_THROW(leftovers.Wait(1ms));
}

}  // namespace
}  // namespace weft::details
