// The commands that describe: plan, profile, devices and ops.

#include <map>
#include <string>
#include <vector>

#include "weft/operators/builtin_ops.h"
#include "weft/tests/tools/command_fixture.h"

namespace weft {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class InspectTest : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    WriteModel(R"(
        input ids: int64[batch, length]
        buffer table = float32[3, 4] filled 0.5
        parameter shift = float32[4] filled 1
        h = Gather(table, ids)
        h = Add(h, shift)
        y = Tanh(h) name "squash"
        output y)");
  }
};

TEST_F(InspectTest, PlansARunWithItsShards) {
  const std::string plan = "plan m.weft --devices cpu:0-1 --dim length=5 ";
  EXPECT_THAT(Output(plan + "--batch 6"),
              AllOf(HasSubstr("cpu:0, cpu:1"), HasSubstr("'ids'"),
                    HasSubstr("Tanh 'squash'"), HasSubstr("float32[3, 5, 4]"),
                    Not(HasSubstr("trained"))));
  EXPECT_THAT(Output(plan + "--dim batch=6 --split ids:1"),
              HasSubstr("float32[6, 2, 4]"));
}

TEST_F(InspectTest, PlansATrainingStepUnderEachStrategy) {
  const std::string plan =
      "plan m.weft --dim length=5 --loss cross_entropy --devices sim:0-2";
  EXPECT_THAT(Output(plan), AllOf(HasSubstr("trained  marked as a parameter"),
                                  HasSubstr("fixed    marked as a buffer")));

  const nlohmann::json all = JsonOutput(plan);
  for (const char* kind :
       {"compute", "broadcast", "gather", "reduce", "all_reduce", "all_gather",
        "scatter", "reduce_scatter", "copy"}) {
    EXPECT_TRUE(all.at("handles").contains(kind)) << kind;
  }
  EXPECT_GT(all.at("handles").at("all_reduce").get<int>(), 0);
  EXPECT_EQ(all.at("fallbacks").get<size_t>(), all.at("fallback_ops").size());
  EXPECT_EQ(all.at("split_feeds").dump(), R"(["ids","labels"])");
  EXPECT_GT(all.at("arena_bytes").get<int>(), 0);
  EXPECT_GE(all.at("unshared_bytes").get<int>(),
            all.at("arena_bytes").get<int>());

  const nlohmann::json owned = JsonOutput(plan + " --reduce reduce");
  EXPECT_GT(owned.at("handles").at("reduce").get<int>(), 0);
  EXPECT_GT(owned.at("handles").at("broadcast").get<int>(), 0);
}

TEST_F(InspectTest, NamesStayTextInEveryFormat) {
  WriteModel(R"(
      input x: float32[batch]
      y = Neg(x) name "a\"b\\N&\x1b\xff"
      output y)");
  EXPECT_THAT(Output("plan m.weft"),
              AllOf(HasSubstr("\\x1b"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(nlohmann::json::parse(Output("plan m.weft --format json")).dump(),
              HasSubstr(R"("a\"b\\N&\u001b)"
                        "\uFFFD\""));
  EXPECT_THAT(Output("plan m.weft --format dot --devices cpu:0-1"),
              AllOf(HasSubstr("subgraph cluster_1"),
                    HasSubstr(R"(a\"b\\N&amp;\\x1b)"), Not(HasSubstr("\xff"))));
}

TEST_F(InspectTest, RefusesWhatItCannotPlan) {
  ExpectRefusal("plan m.weft", "--dim length=N");
  ExpectRefusal("plan m.weft --dim width=2", "there is no axis 'width'");
  ExpectRefusal("plan m.weft --dim length=2 --format svg", "text, dot or json");
  ExpectRefusal("plan m.weft --dim length=2 --after none", "the passes are");
  ExpectRefusal("plan m.weft --dim length=2 --lr 1", "for a training step");
}

TEST_F(InspectTest, ProfilesStepsOnRandomIdsThatStayWithinTheirTable) {
  const std::string profile =
      "profile m.weft --dim length=50 --devices cpu:0-1 --steps 3 --warmup 1";
  const auto counts = [&](const std::string& flags) {
    const nlohmann::json result = JsonOutput(profile + flags);
    EXPECT_GT(result.at("step_ms").get<double>(), 0);
    EXPECT_GT(result.at("mean_step_ms").get<double>(), 0);
    EXPECT_GE(result.at("unshared_bytes").get<int>(),
              result.at("arena_bytes").get<int>());
    std::map<std::string, int> by_type;
    for (const nlohmann::json& op : result.at("ops")) {
      by_type[op.at("type").get<std::string>()] = op.at("count").get<int>();
      EXPECT_GE(op.at("total_ms").get<double>(), 0);
    }
    return by_type;
  };
  EXPECT_EQ(counts("")["Tanh"], 2 * 3);
  EXPECT_FALSE(counts("").contains("weft.Sgd"));
  EXPECT_TRUE(
      counts(" --loss cross_entropy --optimizer sgd").contains("weft.Sgd"));
  EXPECT_THAT(Output(profile), AllOf(HasSubstr("3 steps of 32 rows on cpu:0-1"),
                                     HasSubstr("rows/s"), HasSubstr("Tanh")));
}

TEST_F(InspectTest, TakesRealLabelsWithRandomFeeds) {
  EXPECT_THAT(Output("profile fixtures/mlp_torchscript.onnx --labels "
                     "fixtures/labels.npy --batch 8 --steps 1"),
              HasSubstr("1 training step of 8 rows"));
}

TEST_F(InspectTest, ListsTheCpuAsAvailable) {
  EXPECT_THAT(Output("devices"), ::testing::ContainsRegex("cpu +yes"));
  EXPECT_TRUE(
      JsonOutput("devices").at("devices").at(0).at("available").get<bool>());
}

TEST_F(InspectTest, ListsTheOpsOfTheRegistry) {
  const std::string text = Output("ops");
  const nlohmann::json listed = JsonOutput("ops").at("ops");
  const OpRegistry registry = BuiltinOps();
  const std::vector<const OpDef*> ops = registry.All();
  ASSERT_EQ(listed.size(), ops.size());
  for (size_t i = 0; i < ops.size(); ++i) {
    EXPECT_EQ(listed[i].at("type").get<std::string>(), ops[i]->type);
    EXPECT_THAT(text, HasSubstr(StrCat('\n', ops[i]->type, ' ')));
  }
}

}  // namespace
}  // namespace weft
