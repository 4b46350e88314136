#include "weft/platform/thread_pool.h"

#include <sched.h>
#include <sys/stat.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <fstream>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include "weft/platform/cgroup.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

using ::testing::Each;

TEST(ThreadPool, RunsEachChunkOnce) {
  for (int threads : {1, 2, 3, 16}) {
    ThreadPool pool(threads);
    EXPECT_EQ(pool.size(), threads);
    for (int chunks = 0; chunks < 300; ++chunks) {
      std::vector<int> runs(chunks);
      pool.ParallelFor(chunks, [&](int64_t chunk) { ++runs.at(chunk); });
      ASSERT_THAT(runs, Each(1));
    }
  }
}

TEST(ThreadPool, LoopsNestAndComeFromSeveralThreads) {
  ThreadPool pool(4);
  std::atomic<int64_t> total = 0;
  const auto sum = [&] {
    for (int round = 0; round < 200; ++round) {
      pool.ParallelFor(10, [&](int64_t i) {
        pool.ParallelFor(10, [&](int64_t j) { total += 10 * i + j; });
      });
    }
  };
  std::thread other(sum);
  sum();
  other.join();
  EXPECT_EQ(total, 2 * 200 * 4950);
}

TEST(ThreadPool, AHelperJoinsAndItsExceptionReachesTheCaller) {
  if (AvailableCores() < 2) GTEST_SKIP() << "one core gets no helpers";
  ThreadPool pool(2);
  const std::thread::id caller = std::this_thread::get_id();
  // The helper is asleep, spinning, or on its way between the two.
  for (int pause = 0; pause < 2000; pause += 50) {
    std::this_thread::sleep_for(std::chrono::microseconds(pause));
    std::latch both(2);
    const auto body = [&](int64_t) {
      both.arrive_and_wait();
      if (std::this_thread::get_id() == caller) return;
      std::this_thread::sleep_for(std::chrono::microseconds(pause));
      Fail(ErrorCode::kNotFound, "from the helper");
    };
    EXPECT_THAT([&] { pool.ParallelFor(2, body); },
                ThrowsError(ErrorCode::kNotFound, "from the helper"));
  }
}

TEST(ThreadPool, IdleWorkersUseNoProcessorTime) {
  ThreadPool pool(8);
  pool.ParallelFor(1000, [](int64_t) { std::this_thread::yield(); });
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  EXPECT_LE(std::clock() - before, CLOCKS_PER_SEC / 50);
}

TEST(ThreadPool, RefusesAbsurdSizes) {
  for (int threads : {0, -1, 1'000'000}) {
    EXPECT_THAT([=] { const ThreadPool pool(threads); },
                ThrowsError(ErrorCode::kInvalidArgument, "number of threads"));
  }
}

TEST(AvailableCores, FollowsTheAffinityMask) {
  std::thread([] {
    cpu_set_t allowed{};
    ASSERT_EQ(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
    int core = 0;
    while (!CPU_ISSET(core, &allowed)) ++core;
    cpu_set_t one{};
    CPU_SET(core, &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(AvailableCores(), 1);
  }).join();
}

void WriteFile(const std::string& path, const std::string& text) {
  for (size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;) {
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
  std::ofstream(path) << text;
}

TEST(CgroupCoreLimit, TakesTheTightestV2QuotaRoundedUp) {
  const std::string root = ::testing::TempDir() + "/v2";
  WriteFile(root + "/proc/self/cgroup", "0::/pod/job\n");
  WriteFile(root + "/sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  WriteFile(root + "/sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  WriteFile(root + "/sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(CgroupCoreLimit(root), 3);
  EXPECT_EQ(CgroupCoreLimit(root + "/missing"), std::nullopt);
}

TEST(CgroupMemoryLimit, TakesTheTightestOfEitherVersion) {
  const std::string root = ::testing::TempDir() + "/memory";
  WriteFile(root + "/proc/self/cgroup", "4:memory:/box\n0::/pod/job\n");
  WriteFile(root + "/sys/fs/cgroup/pod/job/memory.max", "max\n");
  const std::string v1 = root + "/sys/fs/cgroup/memory/memory.limit_in_bytes";
  WriteFile(v1, "9223372036854771712\n");
  EXPECT_EQ(CgroupMemoryLimit(root), std::nullopt);
  WriteFile(root + "/sys/fs/cgroup/pod/memory.max", "8589934592\n");
  EXPECT_EQ(CgroupMemoryLimit(root), 8589934592);
  WriteFile(v1, "4096\n");
  EXPECT_EQ(CgroupMemoryLimit(root), 4096);
}

TEST(CgroupCoreLimit, ReadsAV1GroupThatIsMountedAtTheTop) {
  const std::string root = ::testing::TempDir() + "/v1";
  WriteFile(root + "/proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/box/1\n");
  WriteFile(root + "/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  WriteFile(root + "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(CgroupCoreLimit(root), std::nullopt);
  WriteFile(root + "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(CgroupCoreLimit(root), 1);
}

}  // namespace
}  // namespace weft
