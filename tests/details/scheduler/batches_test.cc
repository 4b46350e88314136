#include "weft/details/scheduler/batches.h"

#include <algorithm>
#include <chrono>

#include "weft/details/scheduler/cost_meter.h"
#include "weft/platform/tuning.h"
#include "weft/tests/details/scheduler/graphs.h"
#include "weft/tests/support/testing.h"

namespace weft::details {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

// Each task comes after the one `count` before it.
std::vector<Task> Chains(TaskId count, TaskId length) {
  std::vector<Task> tasks(count * length);
  for (TaskId task = count; task < tasks.size(); ++task) {
    tasks[task].after = {task - count};
  }
  return tasks;
}

// How long the batches take with any number of workers.
float CriticalPath(const Batches& batches) {
  const Schedule& schedule = batches.schedule();
  return schedule.node(schedule.roots().front()).critical_path;
}

TEST(Batches, HoldEachTaskOnceAfterItsPredecessorsAndAllocateNothing) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    const auto tasks = RandomGraph(seed * 10, 0, seed);
    const Schedule schedule(tasks);
    Batches batches(schedule, static_cast<int>(1 + seed % 5));
    std::mt19937 random(seed);
    std::vector<float> costs(tasks.size());
    for (float& cost : costs) cost = 1 << random() % (6 + seed % 12);

    const int64_t allocations = AllocationsSoFar();
    batches.Group(costs);
    batches.Separate();
    batches.Group(costs);
    EXPECT_EQ(AllocationsSoFar(), allocations);

    std::vector<int> runs(tasks.size());
    std::vector<Task> coarse;
    std::vector<TaskId> batch_of(tasks.size());
    for (TaskId batch = 0; batch < batches.schedule().size(); ++batch) {
      coarse.push_back({batches.schedule().Predecessors(batch)});
    }
    const auto before = Ancestors(coarse);
    for (TaskId batch = 0; batch < coarse.size(); ++batch) {
      for (TaskId task : batches[batch]) {
        for (TaskId other : tasks[task].after) {
          ASSERT_EQ(runs[other], 1);
          ASSERT_TRUE(batch_of[other] == batch ||
                      before[batch][batch_of[other]]);
        }
        batch_of[task] = batch;
        ++runs[task];
      }
    }
    EXPECT_THAT(runs, Each(1));
  }
}

TEST(Batches, ShareNoWorkThatIsCheaperThanAHandover) {
  std::vector<Task> diamonds = {{}};
  for (TaskId top = 0; top < 3000; top += 3) {
    diamonds.push_back({.after = {top}, .home = 1});
    diamonds.push_back({.after = {top}, .home = 2});
    diamonds.push_back({.after = {top + 1, top + 2}});
  }
  const Schedule schedule(diamonds);
  Batches batches(schedule, 4);
  batches.Group(std::vector<float>(diamonds.size(), 100));
  EXPECT_LT(batches.schedule().size(), 10);
  EXPECT_EQ(batches.schedule().max_ready(), 1);
  for (TaskId batch = 0; batch < batches.schedule().size(); ++batch) {
    EXPECT_EQ(batches.schedule().node(batch).home, Task::kNone);
  }
}

TEST(Batches, KeepLongChainsOfCheapTasksSideBySide) {
  const Schedule schedule(Chains(2, 1000));
  for (int workers : {2, 8}) {
    Batches batches(schedule, workers);
    batches.Group(std::vector<float>(schedule.size(), 100));
    EXPECT_LT(batches.schedule().size(), 100);
    EXPECT_LT(CriticalPath(batches), 1.05 * 1000 * 100);
  }
}

TEST(Batches, LeaveExpensiveTasksFreeAmongCheapOnes) {
  const Schedule schedule(Chains(4, 100));
  std::vector<float> costs(schedule.size(), 100);
  std::fill_n(costs.begin() + 200, 4, kExpensive);
  Batches batches(schedule, 4);
  batches.Group(costs);
  EXPECT_LT(CriticalPath(batches), 1.1 * kExpensive);
}

class CostMeterTest : public ::testing::Test {
 protected:
  // Plays steps in which every task takes `task`, or `held_back` if the other
  // workers come late.
  void Play(int steps, std::chrono::nanoseconds task,
            std::chrono::nanoseconds held_back) {
    for (int step = 0; step < steps; ++step) {
      const auto time = meter_.hold_back() ? held_back : task;
      std::ranges::fill(meter_.milliseconds(), time / 1.0ms);
      meter_.Record(time * schedule_.size());
    }
  }

  bool grouped() const { return batches_.schedule().size() < schedule_.size(); }

  const Schedule schedule_{Chains(2, 5)};
  Batches batches_{schedule_, 2};
  CostMeter meter_{batches_};
};

TEST_F(CostMeterTest, GroupsCheapTasksOnlyOnceTheyAreMeasured) {
  EXPECT_FALSE(grouped());
  Play(1, 1ms, 1ms);  // With cold caches.
  EXPECT_FALSE(grouped());
  Play(tuning::kMinMeasuredSteps, 100ns, 100ns);
  EXPECT_TRUE(grouped());
  EXPECT_THAT(meter_.milliseconds(), ElementsAre());
}

TEST_F(CostMeterTest, NeverGroupsTasksThatWaitForEachOther) {
  Play(tuning::kMaxMeasuredSteps, 100ns, tuning::kHoldBack / 10);
  EXPECT_FALSE(grouped());
  EXPECT_THAT(meter_.milliseconds(), ElementsAre());
}

TEST_F(CostMeterTest, FollowsTasksThatTurnSlowAndThenCheapAgain) {
  Play(10, 100ns, 100ns);
  ASSERT_TRUE(grouped());
  Play(tuning::kSlowSteps, 1ms, 1ms);
  EXPECT_FALSE(grouped());
  Play(10, 1ms, 1ms);
  EXPECT_FALSE(grouped());
  Play(tuning::kStepsBetweenMeasurements, 100ns, 100ns);
  EXPECT_TRUE(grouped());
}

}  // namespace
}  // namespace weft::details
