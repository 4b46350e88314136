#include "weft/framework/io/profile_file.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "weft/framework/io/text_format.h"
#include "weft/framework/parallel_executor.h"
#include "weft/tests/framework/io/scratch.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

using enum ErrorCode;
using Json = nlohmann::json;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kVersion1 = "tests/framework/data/profile_1.json";

Profile Record(const Program& program, const char* devices,
               const TensorMap& feeds, int steps) {
  Scope scope;
  ParallelExecutor executor(program, scope,
                            {.devices = ParsePlaces(devices), .threads = 2});
  Profile profile;
  while (steps-- > 0) executor.Run(feeds, {}, {.profile = &profile});
  return profile;
}

class ProfileFileTest : public ScratchTest {
 protected:
  // Also checks that it comes back.
  Json Saved(const Profile& profile) const {
    SaveProfile(Path("saved.json"), profile);
    EXPECT_TRUE(LoadProfile(Path("saved.json")) == profile);
    return Json::parse(Contents(Path("saved.json")));
  }

  auto Loading(const std::string& text) const {
    return [path = Write("given.json", text)] { LoadProfile(path); };
  }
};

TEST_F(ProfileFileTest, ReadsVersion1) {
  const Profile profile = LoadProfile(kVersion1);
  EXPECT_EQ(profile.title, "tiny");
  EXPECT_EQ(profile.total_steps, 2);
  EXPECT_EQ(profile.total_step_ns, 21000);
  const Profile::Run run = {0,
                            1000,
                            9000,
                            {{0, 1500, 2000},
                             {0, 2000, 4001, 700},
                             {1, 5000, 6000},
                             {0, 7000, 8000}}};
  EXPECT_THAT(profile.steps, ElementsAre(Profile::Step{0, 10000, {run}}));
  EXPECT_THAT(profile.tracks, ElementsAre(Profile::Track{"worker 0", false},
                                          Profile::Track{"collectives", true}));
  const Profile::Graph& graph = profile.graphs.at(0);
  EXPECT_EQ(graph.plan.handles.at(1),
            (PlanReport::Handle{
                "compute", "Relu", "caf\xe9", 0, {0}, {1}, {0}, 4, 32}));
  EXPECT_EQ(graph.plan.buffers.at(1), (PlanReport::Buffer{1, 0, 64, 16, 1, 2}));
  EXPECT_EQ(graph.program.ops().at(0).name, "caf\xe9");
  EXPECT_EQ(graph.feeds.at("x"), (TensorType{DataType::kFloat32, {4}}));
  EXPECT_EQ(graph.split->at("x"), 0);
  EXPECT_THAT(graph.total_ns, ElementsAre(1000, 4000, 2000, 2000));
}

TEST_F(ProfileFileTest, TheTraceHasNamedTracksArrowsAndMemory) {
  const Json file = Saved(LoadProfile(kVersion1));
  std::map<std::string, std::vector<std::string>> seen;
  for (const Json& event : file["traceEvents"]) {
    const std::string phase = event["ph"];
    const int64_t ns = std::llround(event.value("ts", 0.0) * 1000);
    if (phase == "C") {
      seen[event["name"]].push_back(
          StrCat(ns, ": ", event["args"]["bytes"].dump()));
    } else if (phase == "M") {
      seen["names"].push_back(event["args"]["name"]);
    } else if (phase != "X") {
      seen["arrow " + event["id"].dump()].push_back(
          StrCat(phase, ' ', event["tid"].dump(), ' ', ns));
    }
  }
  const decltype(seen) expected = {
      {"names", {"tiny", "steps", "runs", "worker 0", "collectives"}},
      {"arrow 1", {"s 3 3998", "f 4 5001"}},
      {"arrow 2", {"s 4 5997", "f 3 7001"}},
      {"memory of device 0 (cpu:0)",
       {"1500: 16", "2000: 32", "4001: 16", "6000: 0"}},
      {"memory of device 1 (sim:0)", {"5000: 16", "8000: 0"}},
  };
  EXPECT_EQ(seen, expected);
}

TEST_F(ProfileFileTest, SlicesOnATrackAreDisjointHoweverAViewerRounds) {
  Program program;
  program.AddInput({"x", DataType::kFloat32, {"batch"}});
  for (int i = 0; i < 40; ++i) program.AddOp({"Neg", {"x"}, {"x"}});
  program.AddOp({"ReduceSum", {"x"}, {"sum"}});
  program.AddOutput("sum");
  for (const char* devices : {"cpu:0-1", "sim:0-1", "cpu:0,sim:0"}) {
    const Profile profile =
        Record(program, devices, {{"x", RandomTensor({.shape = {6}}, 0)}}, 20);
    const Json file = Saved(profile);
    std::map<int, std::vector<std::pair<double, double>>> tracks;
    size_t slices = 0;
    for (const Json& event : file["traceEvents"]) {
      if (event["ph"] != "X") continue;
      tracks[event["tid"]].emplace_back(event["ts"], event["dur"]);
      ++slices;
    }
    EXPECT_EQ(slices, 20 * (2 + profile.graphs[0].plan.handles.size()));
    for (auto& [thread, track] : tracks) {
      std::ranges::sort(track);
      for (size_t i = 1; i < track.size(); ++i) {
        const auto [start, length] = track[i - 1];
        const double next = track[i].first;
        ASSERT_LE(start + length, next);
        ASSERT_LE(std::trunc(start * 1e3) + std::trunc(length * 1e3),
                  std::trunc(next * 1e3));
        ASSERT_LE(std::round(start * 1e3) + std::round(length * 1e3),
                  std::round(next * 1e3));
      }
    }
  }
}

TEST_F(ProfileFileTest, AnyNameGivesValidJsonAndComesBackWhole) {
  std::string every_byte;
  for (int byte = 0; byte < 256; ++byte) every_byte += static_cast<char>(byte);
  // Then a surrogate, an overlong form, half a character, and a character of
  // those that stand for bytes.
  for (const std::string& name : std::vector<std::string>{
           R"(say "hi" \ \u0041)", "\u00e9\u65e5\U0001f600", every_byte,
           "\xed\xa0\x80", "\xc0\x80", "\xe6\x97", "\uefe9"}) {
    Program program;
    program.AddInput({name, DataType::kFloat32, {2}});
    program.AddOp({"Neg", {name}, {name + "2"}, {}, name});
    program.AddOutput(name + "2");
    Profile profile = Record(program, "cpu:0-1",
                             {{name, RandomTensor({.shape = {2}}, 0)}}, 1);
    profile.title = profile.tracks[0].name = name;
    profile.graphs[0].split = {{{name, 0}}};
    const Json file = Saved(profile);
    if (name.starts_with("say") || name.starts_with("\u00e9")) {
      EXPECT_EQ(file["weft"]["title"], name);
    }
  }
}

TEST_F(ProfileFileTest, HoldsNoWeightsOrDataAndYetGivesTheSamePlan) {
  const Program program = ParseProgram(R"(weft 1
    input x: float32[batch, 9]
    input shape: int64[2]
    parameter w = float32[9] filled 0.40625
    c = Constant() {value = float32[9] filled 0.71875}
    d = Constant() {value_floats = [0.84375, 2, 3, 4, 5, 6, 7, 8, 9]}
    axes = Constant() {value_ints = [1]}
    y = Sum(x, w, c, d)
    y = Reshape(y, shape)
    y = ReduceSum(y, axes)
    output y
  )");
  const TensorMap feeds = {{"x", Tensor::Filled({.shape = {4, 9}}, 0.96875)},
                           {"shape", Tensor::Of<int64_t>({2}, {12, 3})}};
  const std::string text = Saved(Record(program, "cpu:0-1", feeds, 1)).dump();
  for (const char* secret : {"0.40625", "0.71875", "0.84375", "0.96875"}) {
    EXPECT_THAT(text, Not(HasSubstr(secret)));
  }
  const Profile::Graph graph = LoadProfile(Path("saved.json")).graphs.at(0);
  TensorMap again = graph.deciding_feeds;
  again["x"] = Tensor(graph.feeds.at("x"));
  EXPECT_TRUE(ExplainPlan(graph.program, {.devices = ParsePlaces("cpu:0-1")},
                          again, graph.fetches) == graph.plan);
}

TEST_F(ProfileFileTest, TimesKeepTheirNanosecondsAfterAYear) {
  constexpr int64_t kYear = 31'536'000'000'000'001;
  Profile profile = LoadProfile(kVersion1);
  const auto delay = [](auto& span) {
    span.start_ns += kYear;
    span.end_ns += kYear;
  };
  delay(profile.steps[0]);
  delay(profile.steps[0].runs[0]);
  for (Profile::Event& event : profile.steps[0].runs[0].events) delay(event);
  Saved(profile);
}

TEST_F(ProfileFileTest, AnotherToolMayReorderAndAddToIt) {
  Json file = Json::parse(Contents(kVersion1));
  std::ranges::reverse(file["traceEvents"]);
  file["traceEvents"].push_back({{"ph", "i"}, {"args", {{"run", {1, 2}}}}});
  file["zebra"] = file["weft"]["later"] = {{"ph", "X"}};
  EXPECT_TRUE(LoadProfile(Write("other.json", file.dump(2))) ==
              LoadProfile(kVersion1));
}

TEST_F(ProfileFileTest, RefusesAFileThatIsCutShortAnywhere) {
  const std::string text = Contents(kVersion1);
  for (size_t size = 1; size + 1 < text.size(); size += 7) {
    EXPECT_THAT(Loading(text.substr(0, size)),
                ThrowsError(kInvalidArgument, "given.json': it is cut short"))
        << size;
  }
}

TEST_F(ProfileFileTest, RefusesWhatIsNotAProfileOfThisVersion) {
  EXPECT_THAT([&] { LoadProfile(Path("none.json")); },
              ThrowsError(kNotFound, "none.json"));
  EXPECT_THAT(Loading(""), ThrowsError(kInvalidArgument, "empty"));
  EXPECT_THAT(Loading("weft 1\n"), ThrowsError(kInvalidArgument, "JSON"));
  const auto nested = [](size_t depth) {
    return R"({"weft": )" + std::string(depth - 1, '[') +
           std::string(depth - 1, ']') + "}";
  };
  for (const std::string& foreign : std::vector<std::string>{
           R"({"schemaVersion": 1, "traceEvents": [{"ph": "X", "tid": "7",
               "name": "aten::mm", "ts": 1.7e15, "dur": 3}]})",
           R"([{"ph": "B", "weft": {}}])", "7", nested(100)}) {
    EXPECT_THAT(Loading(foreign),
                ThrowsError(kInvalidArgument, "weft did not write it"));
  }
  for (const size_t depth : {101, 50'000}) {
    EXPECT_THAT(Loading(nested(depth)),
                ThrowsError(kInvalidArgument, "deeper than the limit of 100"));
  }
  EXPECT_THAT(Loading(R"({"traceEvents": 1, "weft": {"version": 2}})"),
              ThrowsError(kUnsupported, "version 2"));
}

TEST_F(ProfileFileTest, SaysWhatIsWrongWithADamagedFile) {
  const std::vector<std::array<const char*, 3>> damages = {
      {R"("after":[1])", R"("after":[2])", "not an earlier handle"},
      {R"("inputs":[1])", R"("inputs":[3])", "handle 2: a variable is 3"},
      {R"("device":-1)", R"("device":2)", "its device is 2"},
      {R"("buffer":2)", R"("buffer":3)", "variable 2: its buffer"},
      {R"("offset":64)", R"("offset":120)", "within its arena"},
      {R"("last":3)", R"("last":4)", "its last handle"},
      {R"("flops":4)", R"("flops":-4)", "flops"},
      {R"("bytes":32)", R"("bytes":1152921504606846976)", "its size"},
      {R"("bytes":32)", R"("bytes":-1)", "out of range"},
      {"[128,64]", "[128]", "1 arenas for 2 devices"},
      {R"("threads":1)", R"("threads":0)", "threads"},
      {R"("threads":1)", R"("threads":"1")", "expected an integer"},
      {R"("rows":4,)", "", "'rows' is missing"},
      {R"("all_reduce")", R"("ring")", "not a reduce strategy"},
      {"[1000,4000,", "[4000,", "3 totals for 4 handles"},
      {"[1000,4000,", "[1000,2000,", "total does not cover"},
      {"21000", "9999", "does not cover"},
      {R"("total_steps":2)", R"("total_steps":0)", "number of steps"},
      {R"("kept_steps":1)", R"("kept_steps":2)", "1 steps, not 2"},
      {"Relu(x)", "Relu(z)", "'program'"},
      {R"("tid":4)", R"("tid":5)", "'tid'"},
      {R"("ts":5.000)", R"("ts":1e300)", "'ts'"},
      {R"("ts":5.000)", R"("ts":4.000)", "before the end of handle 1"},
      {R"("ts":7.000)", R"("ts":8.500)", "its end is 9500"},
      {R"("handle":3)", R"("handle":2)", "repeated"},
      {R"("handle":3)", R"("handle":4)", "misnumbered"},
      {R"("X","pid":1,"tid":4)", R"("i","pid":1,"tid":4)", "missing"},
      {R"("graph":0)", R"("graph":1)", "wrong step or graph"},
  };
  for (const auto& [before, after, message] : damages) {
    std::string text = Contents(kVersion1);
    text.replace(text.find(before), std::strlen(before), after);
    EXPECT_THAT(Loading(text), ThrowsError(kInvalidArgument, message)) << after;
  }
}

TEST_F(ProfileFileTest, AFailedSaveLeavesTheOldFile) {
  const std::string path = Write("old.json", "old");
  EXPECT_THAT([&] { SaveProfile(path, {}); },
              ThrowsError(kInvalidArgument, "no step was recorded"));

  Profile overlapping = LoadProfile(kVersion1);
  overlapping.graphs[0].plan.handles[1].after.clear();
  overlapping.steps[0].runs[0].events[0].end_ns += 1;
  EXPECT_THAT([&] { SaveProfile(path, overlapping); },
              ThrowsError(kInvalidArgument, "overlap on track 0"));

  const Profile profile = LoadProfile(kVersion1);
  EXPECT_THAT(
      [&] {
        const FullDisk full(100);
        SaveProfile(path, profile);
      },
      ThrowsError(kFailed, "old.json"));
  EXPECT_EQ(Contents(path), "old");
  EXPECT_THAT(Files(), ElementsAre("old.json"));
}

}  // namespace
}  // namespace weft
