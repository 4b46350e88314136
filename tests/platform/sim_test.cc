#include <array>
#include <chrono>
#include <cmath>
#include <random>
#include <set>
#include <string>
#include <thread>

#include "weft/platform/backends.h"
#include "weft/platform/sim/access_log.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

// Two devices with a stream each, and memory on the first.
struct Rig {
  explicit Rig(uint64_t seed = 0, const SimFaults& faults = {})
      : devices(OpenDevices(ParsePlaces("sim:0-1"), seed, faults)) {}

  Access Read(size_t at = 0, size_t bytes = 4) const {
    return {memory.data() + at, bytes, false};
  }
  Access Write(size_t at = 0, size_t bytes = 4) const {
    return {memory.data() + at, bytes, true};
  }
  float& value() const { return *reinterpret_cast<float*>(memory.data()); }

  void Finish() const {
    a->Record(*a_event);
    b->Record(*b_event);
    while (!a_event->Done() || !b_event->Done()) {
    }
    a->ThrowIfFailed();
  }

  std::vector<std::shared_ptr<Device>> devices;
  Buffer memory{devices[0]->allocator(), 64};
  std::unique_ptr<Stream> a = devices[0]->NewStream();
  std::unique_ptr<Stream> b = devices[1]->NewStream();
  std::unique_ptr<Event> a_event = a->NewEvent(false);
  std::unique_ptr<Event> b_event = b->NewEvent(false);
};

constexpr auto kNothing = [] {};

auto Reports(const std::string& fault) {
  return ThrowsError(ErrorCode::kFailed, fault);
}

TEST(Sim, PoisonsMemoryAndRunsWorkOnlyWhenPolled) {
  const Rig rig;
  const float one = 1;
  rig.a->Copy(&rig.value(), &one, sizeof(one));
  rig.a->Copy(nullptr, nullptr, 0);
  rig.a->Launch("empty", {{nullptr, 0, true}}, kNothing);
  EXPECT_TRUE(rig.a_event->Done());  // Never recorded.
  EXPECT_TRUE(std::isnan(rig.value()));
  rig.Finish();
  EXPECT_EQ(rig.value(), 1);
}

TEST(Sim, AWaitOrdersStreamsAndIsNotMovedByALaterRecord) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Rig rig(seed);
    rig.a->Launch("set", {rig.Write()}, [&] { rig.value() = 2; });
    rig.a->Record(*rig.a_event);
    rig.b->Wait(*rig.a_event);
    rig.b->Launch("triple", {rig.Write()}, [&] { rig.value() *= 3; });
    rig.b->Record(*rig.b_event);
    rig.a->Wait(*rig.b_event);
    rig.Finish();
    EXPECT_EQ(rig.value(), 6);
  }
}

TEST(Sim, ReportsAMissingWaitUnderEverySeed) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Rig rig(seed);
    rig.a->Record(*rig.a_event);  // Too early to help.
    rig.a->Launch("producer", {rig.Write(0, 8)}, kNothing);
    rig.b->Wait(*rig.a_event);
    rig.b->Launch("consumer", {rig.Read(7, 4)}, kNothing);
    EXPECT_THAT([&] { rig.Finish(); },
                Reports("consumer on sim:1 reads memory that producer on sim:0 "
                        "writes, and nothing orders the two"));
  }
}

TEST(Sim, AllowsSharedReadsNeighboursAndOrderThroughTheHost) {
  const Rig rig;
  rig.a->Launch("a", {rig.Read(0, 8), rig.Write(8, 8)}, kNothing);
  rig.b->Launch("b", {rig.Read(0, 8), rig.Write(16, 8)}, kNothing);
  rig.Finish();
  rig.b->Launch("all", {rig.Write(0, 64)}, kNothing);
  EXPECT_NO_THROW(rig.Finish());
}

TEST(Sim, ReportsHostAccessToMemoryInUse) {
  Rig rig;
  float host = 0;
  Device& device = *rig.devices[0];
  rig.a->Launch("kernel", {rig.Read(0), rig.Write(4)}, kNothing);
  device.Download(&host, rig.memory.data(), 4);
  EXPECT_THAT([&] { device.Upload(rig.memory.data(), &host, 4); },
              Reports("Upload writes memory that kernel on sim:0 reads"));
  EXPECT_THAT([&] { device.Download(&host, rig.memory.data() + 4, 4); },
              Reports("Download reads memory that kernel on sim:0 writes"));
  rig.memory = {};
  EXPECT_THAT([&] { rig.Finish(); }, Reports("Free writes memory that kernel"));
}

TEST(Sim, ReportsMisuse) {
  const Rig rig;
  rig.b->Wait(*rig.a_event);
  EXPECT_THAT([&] { rig.Finish(); }, Reports("never recorded"));
  rig.a->Launch("kernel", {rig.Write(60, 5)}, kNothing);
  EXPECT_THAT([&] { rig.Finish(); }, Reports("writes past the end"));
  EXPECT_THAT([&] { rig.a->Wait(*Rig().a_event); },
              ThrowsError(ErrorCode::kInvalidArgument, "opened separately"));
  EXPECT_THAT(
      [&] {
        rig.b->Accumulate(rig.memory.data(), rig.memory.data() + 4, 1,
                          DataType::kFloat32, Reduction::kSum);
      },
      ThrowsError(ErrorCode::kInvalidArgument, "only its own memory"));
}

TEST(Sim, AFailureSkipsQueuedWorkButNotTheNextStep) {
  const Rig rig;
  int runs = 0;
  rig.a->Launch("op", {}, [] { Fail(ErrorCode::kNotFound, "no label"); });
  rig.a->Record(*rig.a_event);
  rig.b->Wait(*rig.a_event);
  rig.b->Launch("later", {}, [&] { ++runs; });
  while (!rig.a_event->Done()) {
  }
  EXPECT_THAT([&] { rig.b->ThrowIfFailed(); },
              ThrowsError(ErrorCode::kNotFound, "op: no label"));
  rig.Finish();
  EXPECT_EQ(runs, 0);
  rig.b->Launch("next", {}, [&] { ++runs; });
  rig.Finish();
  EXPECT_EQ(runs, 1);
}

TEST(Sim, TheSeedAloneDecidesTheOrder) {
  const auto order = [](uint64_t seed) {
    const Rig rig(seed);
    std::string text;
    for (int i = 0; i < 100; ++i) {
      rig.a->Launch("a", {}, [&] { text += 'a'; });
      rig.b->Launch("b", {}, [&] { text += 'b'; });
    }
    rig.Finish();
    return text;
  };
  std::set<std::string> orders;
  for (uint64_t seed = 0; seed < 10; ++seed) {
    EXPECT_EQ(order(seed), order(seed));
    orders.insert(order(seed));
  }
  EXPECT_EQ(orders.size(), 10);
}

TEST(Sim, ReportsTheSameRaceWhicheverStreamWasFedFirst) {
  for (const bool a_first : {true, false}) {
    const Rig rig(42);
    if (a_first) rig.a->Launch("producer", {rig.Write()}, kNothing);
    rig.b->Launch("consumer", {rig.Read()}, kNothing);
    if (!a_first) rig.a->Launch("producer", {rig.Write()}, kNothing);
    EXPECT_THAT([&] { rig.Finish(); },
                Reports("consumer on sim:1 reads memory that producer on sim:0 "
                        "writes, and nothing orders the two (sim seed 42)"));
  }
}

TEST(Sim, ReportsStreamsThatWaitForEachOther) {
  const Rig rig(7);
  const auto c = rig.devices[0]->NewStream();
  const auto c_event = c->NewEvent(false);
  rig.a->Wait(*rig.b_event);
  rig.b->Wait(*c_event);
  c->Wait(*rig.a_event);
  rig.a->Record(*rig.a_event);
  c->Record(*c_event);
  EXPECT_THAT([&] { rig.Finish(); },
              Reports("deadlock: sim:0 waits for an event that sim:1 cannot "
                      "reach until that wait is over (sim seed 7)"));
  EXPECT_NO_THROW(rig.Finish());
}

TEST(Sim, FailsTheChosenAllocationOnce) {
  const Rig rig(3, {.allocation = 2});  // The rig makes one itself.
  Device& device = *rig.devices[1];
  EXPECT_NO_THROW(Buffer(device.staging_allocator(), 8));
  EXPECT_THAT([&] { Buffer(device.allocator(), 24); },
              ThrowsError(ErrorCode::kOutOfMemory,
                          "cannot allocate 24 bytes on sim:1: allocation 2 was "
                          "set to fail (sim seed 3)"));
  EXPECT_NO_THROW(Buffer(device.allocator(), 24));
}

TEST(Sim, FailsTheChosenWorkOnceAndTheSeedSaysWhichThatIs) {
  const auto ran_before_failure = [](uint64_t seed, bool a_first) {
    const Rig rig(seed, {.work = 12});
    std::string text;
    for (const bool on_a : {a_first, !a_first}) {
      for (int i = 0; i < 10; ++i) {
        (on_a ? rig.a : rig.b)->Launch("op", {}, [&text, on_a] {
          text += on_a ? 'a' : 'b';
        });
      }
    }
    EXPECT_THAT([&] { rig.Finish(); }, Reports("work 12 was set to fail"));
    rig.a->Launch("next", {}, [&] { text += '.'; });
    rig.Finish();
    return text;
  };
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const std::string text = ran_before_failure(seed, true);
    EXPECT_EQ(text.find('.'), 12);
    EXPECT_EQ(text, ran_before_failure(seed, false));
  }
}

TEST(Sim, TimesTheWorkBetweenEvents) {
  const Rig rig;
  const auto start = rig.a->NewEvent(true);
  const auto end = rig.a->NewEvent(true);
  rig.a->Record(*start);
  rig.a->Launch("sleep", {}, [] {
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
  });
  rig.a->Record(*end);
  rig.Finish();
  EXPECT_GE(end->MillisecondsSince(*start), 3);
}

TEST(AccessLog, FindsTheConflictsThatComparingAllPairsDoes) {
  const std::array<char, 48> memory{};
  std::mt19937 random(1);
  sim::AccessLog log;
  std::vector<std::pair<Access, sim::Moment>> history;
  std::array<sim::VectorClock, 3> clocks;
  int conflicts = 0;
  for (uint64_t tick = 1; tick <= 5000; ++tick) {
    const sim::Moment now{random() % 3, tick};
    sim::VectorClock& clock = clocks[now.stream];
    if (random() % 4 == 0) clock.Include(clocks[random() % 3]);
    clock.Include(now);
    const char* begin = &memory[random() % 36];
    const Access access{begin, 1 + random() % 12, random() % 3 == 0};

    const bool expected = std::ranges::any_of(history, [&](const auto& old) {
      const auto* old_begin = static_cast<const char*>(old.first.memory);
      return old_begin < begin + access.bytes &&
             begin < old_begin + old.first.bytes &&
             (old.first.writes || access.writes) && !clock.Covers(old.second);
    });
    ASSERT_EQ(log.FindConflict(access, clock).has_value(), expected) << tick;
    if (expected) {
      ++conflicts;
    } else {
      log.Add(access, now, "work");
      history.emplace_back(access, now);
    }
  }
  EXPECT_GT(conflicts, 500);
  EXPECT_GT(history.size(), 500);
}

TEST(AccessLog, StaysSmallAndKeepsWhatTheHostHasNotSeen) {
  const std::vector<char> memory(10'001);
  sim::AccessLog log;
  sim::VectorClock host;
  log.Add({memory.data(), 1, true}, {1, 1}, "unseen");
  for (uint64_t tick = 1; tick < memory.size(); ++tick) {
    log.Add({&memory[tick], 1, true}, {0, tick}, "seen");
    host.Include(sim::Moment{0, tick});
    log.Trim(host);
  }
  EXPECT_LE(log.ranges(), 2);
  EXPECT_TRUE(log.FindConflict({memory.data(), 1, false}, host).has_value());
}

}  // namespace
}  // namespace weft
