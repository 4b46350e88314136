// An embedder's own allocator, thread pool and communicator: in an executor,
// and under the conformance suite, which must also catch faulty ones.

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <latch>
#include <mutex>

#include "weft/platform/backends.h"
#include "weft/platform/conformance/conformance.h"
#include "weft/platform/cpu/host_stream.h"
#include "weft/tests/embedding/plain_communicator.h"
#include "weft/tests/integration/known_faults.h"
#include "weft/tests/support/processes.h"

namespace weft::known_faults {
namespace {

using enum ErrorCode;
using Task = std::function<void()>;

void ExpectTrainsAsTheInterpreter(const ExecutorOptions& options) {
  const Training training = Perceptron({40, 64, 3});
  Scope scope;
  ParallelExecutor executor(training.program, scope, options);
  for (int step = 0; step < 5; ++step) {
    ExpectReferenceStep(executor, training.program, scope,
                        Batch(training, 201, step));
  }
}

// ---- Allocators ----

class CountingAllocator : public Allocator {
 public:
  void* Allocate(size_t bytes) override {
    if (bytes > size_t{1} << 30 || allocations >= budget) return nullptr;
    ++allocations;
    ++live;
    return static_cast<char*>(
               std::aligned_alloc(kAlignment, AlignUp(bytes + skew))) +
           skew;
  }
  void Free(void* memory) noexcept override {
    --live;
    std::free(static_cast<char*>(memory) - skew);
  }

  std::atomic<int> allocations = 0;
  std::atomic<int> live = 0;
  int budget = 1 << 30;
  size_t skew = 0;
};

AllocatorFactory Always(const std::shared_ptr<Allocator>& allocator) {
  return [allocator](Place) { return allocator; };
}

TEST(OwnAllocator, HoldsEachDevicesMemoryAndGetsItAllBack) {
  std::map<int, std::shared_ptr<CountingAllocator>> allocators;
  ExecutorOptions options = OptionsFor(Backend::kCpu, 3);
  options.allocator = [&](Place place) {
    return allocators[place.index] = std::make_shared<CountingAllocator>();
  };
  ExpectTrainsAsTheInterpreter(options);
  ASSERT_EQ(allocators.size(), 3);
  for (const auto& [index, allocator] : allocators) {
    EXPECT_GT(allocator->allocations, 0) << index;
    EXPECT_EQ(allocator->live, 0) << index;
    EXPECT_EQ(allocator.use_count(), 1) << index;
  }
}

TEST(OwnAllocator, MayRunOutAndIsNotCalledInASteadyStep) {
  const Training training = Perceptron({4, 3});
  const auto allocator = std::make_shared<CountingAllocator>();
  ExecutorOptions options = OptionsFor(Backend::kCpu, 2);
  options.allocator = Always(allocator);
  Scope scope;
  ParallelExecutor executor(training.program, scope, options);
  allocator->budget = 1;
  EXPECT_THAT([&] { executor.Run(Batch(training, 8)); },
              ThrowsError(kOutOfMemory, "asking the allocator of cpu:"));

  allocator->budget = 1000;
  ExpectReferenceStep(executor, training.program, scope, Batch(training, 8));
  allocator->budget = allocator->allocations;
  ExpectReferenceStep(executor, training.program, scope, Batch(training, 8));
}

TEST(CheckAllocator, PassesAGoodOneAndNamesWhatIsWrongWithOthers) {
  const auto allocator = std::make_shared<CountingAllocator>();
  CheckAllocator(Always(allocator), {});
  EXPECT_EQ(allocator->live, 0);
  allocator->skew = 64;
  EXPECT_THAT([&] { CheckAllocator(Always(allocator), {}); },
              ThrowsError(kInvalidArgument, "not aligned to 256"));
  EXPECT_THAT([] { CheckAllocator({}, {}); },
              ThrowsError(kInvalidArgument, "its own"));

  // It rounds sizes down, where it should round them up.
  struct Overlapping : Allocator {
    void* Allocate(size_t bytes) override {
      return arena.data() +
             std::exchange(used, used + bytes / kAlignment * kAlignment);
    }
    void Free(void*) noexcept override {}

    std::shared_ptr<Device> device = OpenDevices(ParsePlaces("cpu"), 0)[0];
    Buffer arena{device->allocator(), 4 << 20};
    size_t used = 0;
  };
  EXPECT_THAT(
      [] { CheckAllocator(Always(std::make_shared<Overlapping>()), {}); },
      ThrowsError(kFailed, "overlaps another"));
}

// ---- Thread pools ----

class QueuePool {
 public:
  explicit QueuePool(int threads) {
    for (int i = 0; i < threads; ++i) {
      threads_.emplace_back(
          [this](const std::stop_token& stop) { Serve(stop); });
    }
  }

  void Schedule(Task task) {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    added_.notify_one();
  }

  ExternalPool lender() {
    return [this](Task task) { Schedule(std::move(task)); };
  }

  static inline thread_local bool is_its_thread = false;

 private:
  void Serve(const std::stop_token& stop) {
    is_its_thread = true;
    std::unique_lock lock(mutex_);
    while (added_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
      const Task task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<Task> tasks_;
  std::vector<std::jthread> threads_;
};

TEST(OwnThreadPool, LendsTheThreadsThatDevicesRunOnAndGetsThemBack) {
  QueuePool pool(3);
  std::atomic<int> arrived = 0;
  std::atomic<int> borrowed = 0;
  ExecutorOptions options = OptionsFor(Backend::kCpu, 4);
  options.threads = 4;
  options.thread_pool = pool.lender();
  options.ops = WithProbe([&](int64_t, float) {
    if (QueuePool::is_its_thread) ++borrowed;
    ++arrived;
    EXPECT_TRUE(Eventually([&] { return arrived >= 4; }));
  });
  Scope scope;
  ParallelExecutor executor(
      ParseProgram("weft 1\ninput x: float32[n]\ny = Probe(x)\noutput y"),
      scope, options);
  EXPECT_EQ(executor.Run({{"x", Floats({1, 2, 3, 4})}})[0],
            Floats({1, 2, 3, 4}));
  EXPECT_EQ(borrowed, 3);

  const auto all = std::make_shared<std::latch>(4);
  for (int i = 0; i < 3; ++i) pool.Schedule([all] { all->arrive_and_wait(); });
  all->arrive_and_wait();
}

class OwnThreadPoolTest : public ::testing::TestWithParam<std::string> {
 protected:
  static void Train(ExternalPool pool) {
    ExpectTrainsAsTheInterpreter({.devices = ParsePlaces(GetParam()),
                                  .threads = 3,
                                  .thread_pool = std::move(pool)});
  }
};

// Beside sim, the threads that feed its streams make host tasks ready too.
INSTANTIATE_TEST_SUITE_P(On, OwnThreadPoolTest,
                         ::testing::Values("cpu:0-2", "cpu:0-1,sim:0"));

TEST_P(OwnThreadPoolTest, TwoExecutorsShareOne) {
  QueuePool pool(2);
  const std::jthread other([&] { Train(pool.lender()); });
  Train(pool.lender());
}

TEST_P(OwnThreadPoolTest, AStepMayRunOnItsOnlyThread) {
  QueuePool pool(1);
  std::atomic<bool> done = false;
  pool.Schedule([&] {
    Train(pool.lender());
    done = true;
  });
  EXPECT_TRUE(Eventually([&] { return done.load(); }));
}

TEST_P(OwnThreadPoolTest, ItMayThrowOrRunTasksOnTheSpotOrAfterTheExecutor) {
  Train([](const Task&) { throw std::runtime_error("full"); });
  Train([](const Task& task) { task(); });
  std::mutex mutex;
  std::vector<Task> late;
  Train([&](Task task) {
    const std::scoped_lock lock(mutex);
    late.push_back(std::move(task));
  });
  EXPECT_FALSE(late.empty());
  for (const Task& task : late) task();
}

TEST(CheckThreadPool, PassesAGoodOneAndNamesWhatIsWrongWithOthers) {
  QueuePool pool(1);
  CheckThreadPool(pool.lender());
  EXPECT_THAT([] { CheckThreadPool([](const Task& task) { task(); }); },
              ThrowsError(kFailed, "on the spot"));
  const auto twice = [&pool](const Task& task) {
    pool.Schedule([task] {
      task();
      task();
    });
  };
  EXPECT_THAT([&] { CheckThreadPool(twice); }, ThrowsError(kFailed, "twice"));
}

// ---- Communicators ----

// Takes every reduction for a sum.
class OnlySums final : public Communicator {
 public:
  explicit OnlySums(Communicator& inner) : inner_(inner) {}

  std::string name() const override { return "only sums"; }
  Stream* stream() override { return inner_.stream(); }
  void Run(std::span<const Collective> group) override {
    std::vector<Collective> sums(group.begin(), group.end());
    for (Collective& each : sums) each.reduction = Reduction::kSum;
    inner_.Run(sums);
  }

 private:
  Communicator& inner_;
};

TEST(OwnCommunicator, CarriesAStepUnderEachStrategy) {
  for (const auto strategy :
       {ReduceStrategy::kAllReduce, ReduceStrategy::kReduce}) {
    const auto plain =
        std::make_shared<PlainCommunicator>(cpu::NewHostStream(), false);
    ExecutorOptions options = OptionsFor(Backend::kCpu, 3, strategy);
    options.threads = 1;  // Its stream is for one thread at a time.
    options.communicator = plain;
    ExpectTrainsAsTheInterpreter(options);
    EXPECT_GT(plain->calls(), 0);
  }
}

TEST(CheckCommunicator, PassesAGoodOneAndNamesWhatIsWrongWithOthers) {
  PlainCommunicator plain(cpu::NewHostStream(), false);
  CheckCommunicator(plain, ParsePlaces("cpu:0-1"));
  OnlySums faulty(plain);
  EXPECT_THAT(
      [&] { CheckCommunicator(faulty, ParsePlaces("cpu:0-2")); },
      ThrowsError(kFailed,
                  "'only sums' must take every type and reduction: byte "));
}

TEST(CheckCommunicator, AllProcessesPassOrAllHearOfAFault) {
  OnProcesses(2, [](const std::shared_ptr<ProcessGroup>& group) {
    const std::vector<Place> own =
        ParsePlaces(group->rank() == 0 ? "cpu:0" : "cpu:0-1");
    const auto devices = OpenDevices(own, 0);
    ThreadPool pool(1);
    const std::vector<int> processes = {0, 1, 1};
    const auto good =
        OpenCommunicator(devices, pool, *group, ParsePlaces("cpu:0,0,1"),
                         processes, std::chrono::seconds(60));
    OnlySums faulty(*good);
    EXPECT_THAT([&] { CheckCommunicator(faulty, own, group.get()); },
                ThrowsError(kFailed, "every type and reduction"));
    // Large values are too slow under a sanitizer.
    if (!kSanitized) CheckCommunicator(*good, own, group.get());
  });
}

}  // namespace
}  // namespace weft::known_faults
