// Ragged and sparse variables, and feeds and results by device, through every
// handle that moves them.

#include <algorithm>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "weft/framework/core/interpreter.h"
#include "weft/framework/io/text_format.h"
#include "weft/framework/parallel_executor.h"
#include "weft/framework/training/training.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

using enum ErrorCode;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr DataType kFloat = DataType::kFloat32;

// Element k is first + k.
Tensor Counting(Shape shape, float first = 0) {
  Tensor tensor({kFloat, std::move(shape)});
  std::iota(tensor.elements<float>().begin(), tensor.elements<float>().end(),
            first);
  return tensor;
}

// The fixture of PaddlePaddle's tests of its broadcast and gather handles.
Tensor RaggedFixture(float first = 0) {
  return Counting({20, 20}, first).WithLod({{0, 10, 20}});
}
Tensor SparseFixture(float first = 0) {
  return Counting({20, 20}, first)
      .WithRows(
          {{0, 1, 2, 3, 3, 0, 14, 7, 3, 1, 2, 4, 6, 3, 1, 1, 1, 1, 3, 7}, 40});
}

Program Parse(std::string_view text) {
  return ParseProgram(StrCat("weft 1\n", text));
}

TEST(TensorIndexTest, RepeatedRowsAddUp) {
  const Tensor sparse = Counting({3, 2}, 1).WithRows({{2, 0, 2}, 4});
  EXPECT_EQ(sparse.ToDense(),
            Tensor::Of<float>({4, 2}, {3, 4, 0, 0, 6, 8, 0, 0}));
  EXPECT_EQ(sparse.Clone(), sparse);
  EXPECT_NE(sparse, Counting({3, 2}, 1));
}

TEST(TensorIndexTest, AnIndexMustFitTheRows) {
  const Tensor x = Counting({3, 2});
  EXPECT_THAT(
      [&] { x.WithRows({{1, 4, 3}, 4}); },
      ThrowsError(kInvalidArgument, "row 4 is out of range for height 4"));
  EXPECT_THAT([&] { x.WithRows({{1}, 4}); },
              ThrowsError(kInvalidArgument, "do not fit"));
  for (const Lod& lod :
       {Lod{{}}, Lod{{1, 3}}, Lod{{0, 2}}, Lod{{0, 2, 1, 3}}}) {
    EXPECT_THAT([&] { x.WithLod(lod); },
                ThrowsError(kInvalidArgument, "from 0 to 3"));
  }
  EXPECT_THAT([&] { x.WithLod({{0, 3}, {0, 1, 3}}); },
              ThrowsError(kInvalidArgument, "level 0"));
  EXPECT_THAT([&] { Scope().Set("w", RaggedFixture()); },
              ThrowsError(kInvalidArgument, "must be dense"));
}

class VariablesTest : public ::testing::TestWithParam<std::string> {
 protected:
  static ExecutorOptions Options(
      ReduceStrategy strategy = ReduceStrategy::kAllReduce) {
    return {
        .devices = ParsePlaces(GetParam()), .threads = 2, .reduce = strategy};
  }
  static int Devices() { return static_cast<int>(Options().devices.size()); }

  // The first result of each device.
  static std::vector<Tensor> RunPerDevice(const Program& program,
                                          const std::vector<Tensor>& x) {
    std::vector<TensorMap> feeds;
    for (const Tensor& own : x) feeds.push_back({{"x", own}});
    Scope scope;
    std::vector<Tensor> first;
    for (const std::vector<Tensor>& results :
         ParallelExecutor(program, scope, Options()).RunPerDevice(feeds)) {
      first.push_back(results[0]);
    }
    return first;
  }

  // y = 2x, computed on `root` if there is one. That gathers x's shards there,
  // and a result by device then broadcasts y.
  static Program Doubling(std::optional<int> root = {}) {
    return Parse(StrCat(R"(
      input x: float32[rows, 20]
      two = Constant() {value_float = 2.0}
      half = Constant() {value_float = 0.5}
      h = Mul(x, half)
      h = Mul(h, two))",
                        root ? StrCat(" on ", *root) : "", R"(
      y = Mul(h, two)
      output y
    )"));
  }

  static Tensor Doubled(const Tensor& x) {
    Tensor y = x.Clone();
    for (float& element : y.elements<float>()) element *= 2;
    return y;
  }
};

INSTANTIATE_TEST_SUITE_P(On, VariablesTest,
                         ::testing::Values("cpu:0", "cpu:0-1", "cpu:0-2",
                                           "cpu:0-7", "sim:0", "sim:0-1",
                                           "sim:0-2", "sim:0-7",
                                           "cpu:0,sim:0-1"));

TEST_P(VariablesTest, EachDeviceKeepsTheRowsThatItWasGiven) {
  std::vector<Tensor> dense;
  std::vector<Tensor> ragged;
  std::vector<Tensor> sparse;
  for (int64_t d = 0; d < Devices(); ++d) {
    const int64_t rows = (d + 1) % 3;
    const Tensor x = Counting({rows, 20}, 100.0F * static_cast<float>(d));
    dense.push_back(x);
    ragged.push_back(x.WithLod({{0, 0, 2}, {0, rows / 2, rows}}));
    sparse.push_back(x.WithRows({std::vector<int64_t>(rows, d), 9}));
  }
  for (const std::vector<Tensor>& x : {dense, ragged, sparse}) {
    std::vector<Tensor> expected(x.size());
    std::ranges::transform(x, expected.begin(), Doubled);
    EXPECT_EQ(RunPerDevice(Doubling(), x), expected);
  }
}

TEST_P(VariablesTest, GatherShiftsOffsetsAndBroadcastCarriesThem) {
  std::vector<Tensor> x;
  Lod lod = {{0}};
  for (int64_t d = 0; d < Devices(); ++d) {
    x.push_back(RaggedFixture(400.0F * static_cast<float>(d)));
    lod[0].insert(lod[0].end(), {20 * d + 10, 20 * d + 20});
  }
  const Tensor joined = Counting({20L * Devices(), 20}).WithLod(lod);
  for (int root = 0; root < Devices(); ++root) {
    EXPECT_EQ(RunPerDevice(Doubling(root), x),
              std::vector(Devices(), Doubled(joined)));
  }
}

TEST_P(VariablesTest, GatherKeepsRepeatedRowsAndBroadcastCarriesThem) {
  std::vector<Tensor> x;
  SelectedRows all{{}, 40};
  for (int d = 0; d < Devices(); ++d) {
    x.push_back(SparseFixture(400.0F * static_cast<float>(d)));
    const std::vector<int64_t>& rows = x.back().selected_rows()->rows;
    all.rows.insert(all.rows.end(), rows.begin(), rows.end());
  }
  const Tensor joined = Counting({20L * Devices(), 20}).WithRows(all);
  for (int root = 0; root < Devices(); ++root) {
    EXPECT_EQ(RunPerDevice(Doubling(root), x),
              std::vector(Devices(), Doubled(joined)));
  }
}

TEST_P(VariablesTest, HeightWidthAndTypeSurviveDevicesWithNoRows) {
  const Tensor none = Counting({0, 20}).WithRows({{}, 4});
  std::vector<Tensor> x(Devices(), none);
  EXPECT_EQ(RunPerDevice(Doubling(Devices() - 1), x), x);

  const Tensor one = Counting({1, 20}).WithRows({{3}, 4});
  x[Devices() / 2] = one;
  EXPECT_EQ(RunPerDevice(Doubling(0), x), std::vector(Devices(), Doubled(one)));
}

TEST_P(VariablesTest, AnOpWithNoRuleForSparseRowsSeesTheirSum) {
  std::vector<Tensor> x;
  float sum = 0;
  for (int d = 0; d < Devices(); ++d) {
    x.push_back(Tensor::Of<float>({2}, {1, static_cast<float>(d)})
                    .WithRows({{1, 1}, 3}));
    sum += 1 + static_cast<float>(d);
  }
  EXPECT_EQ(
      RunPerDevice(Parse("input x: float32[3]\n y = Relu(x)\n output y"), x),
      std::vector(Devices(), Tensor::Of<float>({3}, {0, sum, 0})));
}

TEST_P(VariablesTest, RaggedFeedsAreSplitBetweenSequences) {
  const Program program = Parse(R"(
    input x: float32[words, 1]
    h = Relu(x)
    sentences = weft.SequencePool(h) {mode = "max"}
    paragraphs = weft.SequencePool(sentences) {mode = "sum"}
    output h, sentences, paragraphs
  )");
  Scope scope;
  ParallelExecutor executor(program, scope, Options());
  const Tensor words = Counting({9, 1}, 1);
  // The same sizes each time, so only the boundaries can tell the plans apart.
  const Lod first = {{0, 2, 2, 5}, {0, 4, 4, 5, 7, 9}};
  const Lod second = {{0, 1, 4, 5}, {0, 1, 2, 6, 8, 9}};
  for (int step = 0; step < 2; ++step) {
    EXPECT_THAT(
        executor.Run({{"x", words.WithLod(first)}}),
        ElementsAre(
            words.WithLod(first),
            Tensor::Of<float>({5, 1}, {4, 0, 5, 7, 9}).WithLod({first[0]}),
            Tensor::Of<float>({3, 1}, {4, 0, 21})));
    EXPECT_EQ(executor.Run({{"x", words.WithLod(second)}})[2],
              Tensor::Of<float>({3, 1}, {1, 16, 9}));
  }
  EXPECT_THAT(
      ExplainPlan(program, Options(), {{"x", words.WithLod(first)}}).fallbacks,
      IsEmpty());
  EXPECT_THAT([&] { executor.Run({{"x", words}}); },
              ThrowsError(kInvalidArgument, "ragged"));
}

// A bag of embeddings, in float64, whose table may be kept on one device.
Program Bag(std::optional<int> device) {
  Program bag;
  bag.AddInput({"ids", DataType::kInt64, {"words"}});
  bag.AddPersistent({.name = "table",
                     .initial = RandomTensor({DataType::kFloat64, {500, 4}}, 1),
                     .device = device});
  bag.AddPersistent({"w", RandomTensor({DataType::kFloat64, {4, 3}}, 2)});
  bag.AddOp({"Gather", {"table", "ids"}, {"h"}});
  bag.AddOp({"weft.SequencePool", {"h"}, {"h"}, {{"mode", "mean"}}});
  bag.AddOp({"MatMul", {"h", "w"}, {"scores"}});
  bag.AddOutput("scores");
  return bag;
}

TensorMap BagFeeds(int64_t bags, uint64_t seed) {
  std::vector<int64_t> offsets = {0};
  for (int64_t bag = 0; bag < bags; ++bag)
    offsets.push_back(offsets.back() + (bag + 3) % 4);
  return {
      {"ids", RandomTensor({DataType::kInt64, {offsets.back()}}, seed, -2, 6)
                  .WithLod({offsets})},
      {"labels", RandomTensor({DataType::kInt64, {bags}}, seed, 0, 3)}};
}

Training BagTraining(const Program& bag, const OptimizerOptions& optimizer) {
  return MakeTraining(bag, BuiltinOps(), {{"ids", BagFeeds(5, 0).at("ids")}},
                      {.optimizer = optimizer});
}

TEST_P(VariablesTest, EveryOptimizerGivesWhatTheDenseGradientWould) {
  using enum Optimizer;
  const std::vector<OptimizerOptions> optimizers = {
      {.kind = kSgd, .learning_rate = 0.5},
      {.kind = kSgd, .learning_rate = 0.5, .clip_norm = 0.01},
      {.kind = kSgd, .learning_rate = 0.5, .weight_decay = 0.1},
      {.kind = kMomentum, .learning_rate = 0.5},
      {.kind = kAdam, .clip_norm = 0.01},
      {.kind = kAdamW},
  };
  for (std::optional<int> placement :
       {std::optional<int>(), std::optional(Devices() - 1)}) {
    for (const OptimizerOptions& optimizer : optimizers) {
      const Program program = BagTraining(Bag(placement), optimizer).program;
      for (ReduceStrategy strategy :
           {ReduceStrategy::kAllReduce, ReduceStrategy::kReduce}) {
        SCOPED_TRACE(StrCat(optimizer.kind, ' ', placement.value_or(-1), ' ',
                            static_cast<int>(strategy)));
        Scope dense;
        Scope scope;
        ParallelExecutor executor(program, scope, Options(strategy));
        for (int64_t bags : {11, 1, 2, 11}) {
          const TensorMap feeds = BagFeeds(bags, bags);
          ASSERT_THAT(
              executor.Run(feeds)[0],
              TensorNear(Interpret(program, BuiltinOps(), dense, feeds)[0],
                         1e-9));
        }
        EXPECT_THAT(scope.Get("table"), TensorNear(dense.Get("table"), 1e-9));
        EXPECT_NE(scope.Get("table"), program.persistents()[0].initial);
      }
    }
  }
}

TEST_P(VariablesTest, UnderSgdNothingOfTheTablesSizeIsMadeOrSent) {
  for (std::optional<int> placement :
       {std::optional<int>(), std::optional(0)}) {
    for (ReduceStrategy strategy :
         {ReduceStrategy::kAllReduce, ReduceStrategy::kReduce}) {
      const Program program =
          BagTraining(Bag(placement), {.kind = Optimizer::kSgd, .clip_norm = 1})
              .program;
      const PlanReport plan =
          ExplainPlan(program, Options(strategy), BagFeeds(11, 0));
      EXPECT_THAT(plan.fallbacks, IsEmpty());
      for (const PlanReport::Handle& handle : plan.handles) {
        for (int output : handle.outputs) {
          if (plan.variables[output].type != "float64[500, 4]") continue;
          EXPECT_EQ(handle.type, "weft.SparseSgd");
          EXPECT_EQ(plan.variables[output].storage, "persistent");
        }
      }
    }
  }
}

TEST(SparseUpdateTest, ARepeatedRowIsUpdatedOnceWithItsSum) {
  // The gradient is {6, 8, 0, 7}, so its norm is the root of 149.
  const Program program = Parse(R"(
    input x: float32[4]
    parameter w = float32[4] filled 10
    parameter u = float32[4] filled 10
    buffer velocity = float32[4] filled 1
    lr = Constant() {value_float = 0.5}
    squares = ReduceSumSquare(x) {keepdims = 0}
    w = weft.Sgd(w, x, lr)
    u, velocity = weft.Momentum(u, x, velocity, lr) {momentum = 2.0}
    output squares, w, u
  )");
  for (const char* places : {"cpu:0-1", "sim:0-1"}) {
    Scope scope;
    ParallelExecutor executor(program, scope, {.devices = ParsePlaces(places)});
    const std::vector<Tensor> expected = {
        Tensor::Of<float>({}, {149}), Tensor::Of<float>({4}, {7, 6, 10, 6.5}),
        Tensor::Of<float>({4}, {6, 5, 9, 5.5})};
    EXPECT_THAT(executor.RunPerDevice(
                    {{{"x", Counting({3}, 1).WithRows({{1, 1, 3}, 4})}},
                     {{"x", Counting({3}, 4).WithRows({{3, 1, 0}, 4})}}}),
                ElementsAre(expected, expected));
  }
}

TEST(PinningTest, GradientsFlowBackThroughTheCopies) {
  Program model;
  model.AddInput({"x", DataType::kFloat64, {"batch", 4}});
  for (int device : {1, 2}) {
    const std::string w = StrCat("w", device);
    model.AddPersistent(
        {.name = w,
         .initial = RandomTensor({DataType::kFloat64, {4, 4}}, device),
         .device = device});
    model.AddOp({.type = "MatMul",
                 .inputs = {"x", w},
                 .outputs = {"x"},
                 .device = device});
    model.AddOp(
        {.type = "Tanh", .inputs = {"x"}, .outputs = {"x"}, .device = device});
  }
  model.AddOutput("x");
  TensorMap feeds = {{"x", RandomTensor({DataType::kFloat64, {6, 4}}, 0)}};
  const Program program = MakeTraining(model, BuiltinOps(), feeds).program;
  feeds["labels"] = RandomTensor({DataType::kInt64, {6}}, 0, 0, 4);

  const ExecutorOptions options = {.devices = ParsePlaces("sim:0-2")};
  const PlanReport plan = ExplainPlan(program, options, feeds);
  EXPECT_EQ(plan.handle_counts.at("copy"), 2);  // One each way.
  EXPECT_EQ(plan.handle_counts.at("broadcast"), 0);
  Scope reference;
  Scope scope;
  ParallelExecutor executor(program, scope, options);
  for (int step = 0; step < 3; ++step) {
    executor.Run(feeds);
    Interpret(program, options.ops, reference, feeds);
  }
  EXPECT_THAT(scope.Get("w1"), TensorNear(reference.Get("w1"), 1e-12));
  EXPECT_NE(scope.Get("w1"), model.persistents()[0].initial);
}

TEST(PinningTest, OnlyItsOwnDeviceWorksOnAPinnedTable) {
  const Program program =
      BagTraining(Bag(0), {.kind = Optimizer::kAdam, .clip_norm = 1}).program;
  const PlanReport plan = ExplainPlan(
      program, {.devices = ParsePlaces("cpu:0,sim:0-1")}, BagFeeds(11, 0));
  const std::set<std::string> on_the_table = {
      "Gather", "weft.RowIds", "weft.MergeRows", "weft.SelectedRows"};
  int updates = 0;
  for (const PlanReport::Handle& handle : plan.handles) {
    if (on_the_table.contains(handle.type)) {
      EXPECT_EQ(handle.device, 0) << handle.type;
    }
    if (handle.type == "weft.Adam") ++updates;
  }
  EXPECT_EQ(updates, 1 + 3);  // The table's, and each device's own of w.
}

TEST(PerDeviceTest, AFeedThatLeadsWithAShardsSizeByChanceStaysWhole) {
  Scope scope;
  ParallelExecutor executor(Parse(R"(
    input x: float32[4, 2]
    input w: float32[2, 2]
    y = MatMul(x, w)
    output y
  )"),
                            scope, {.devices = ParsePlaces("sim:0-1")});
  const Tensor w = Tensor::Of<float>({2, 2}, {1, 0, 0, 1});
  const Tensor a = Counting({2, 2});
  const Tensor b = Counting({2, 2}, 4);
  EXPECT_THAT(
      executor.RunPerDevice({{{"x", a}, {"w", w}}, {{"x", b}, {"w", w}}}),
      ElementsAre(ElementsAre(a), ElementsAre(b)));
}

TEST(PerDeviceTest, ASingleRowStaysOnItsDeviceAndStillBroadcasts) {
  Scope scope;
  ParallelExecutor executor(Parse(R"(
    input x: float32[rows, 2]
    parameter p = float32[3, 2] filled 1
    y = Neg(x)
    z = Add(x, p)
    output y, z
  )"),
                            scope, {.devices = ParsePlaces("sim:0-1")});
  const Tensor none = Counting({0, 2});
  const Tensor z = Tensor::Of<float>({3, 2}, {2, 3, 2, 3, 2, 3});
  EXPECT_THAT(
      executor.RunPerDevice({{{"x", none}}, {{"x", Counting({1, 2}, 1)}}}),
      ElementsAre(ElementsAre(none, z),
                  ElementsAre(Tensor::Of<float>({1, 2}, {-1, -2}), z)));
}

TEST(PerDeviceTest, LabelsGoWithTheirSequences) {
  const Program program = BagTraining(Bag({}), {}).program;
  Scope scope;
  ParallelExecutor executor(program, scope,
                            {.devices = ParsePlaces("sim:0-1")});
  const TensorMap shard = BagFeeds(5, 0);
  Scope reference;
  // The mean over two copies of a batch is that over one.
  const Tensor loss = Interpret(program, BuiltinOps(), reference, shard)[0];
  EXPECT_THAT(executor.RunPerDevice({shard, shard})[1][0],
              TensorNear(loss, 1e-12));
  EXPECT_THAT(ExplainPlan(program, {.devices = ParsePlaces("sim:0-1")}, shard)
                  .split_feeds,
              ElementsAre("ids", "labels"));
}

TEST(PerDeviceTest, NamesEachMismatch) {
  Scope scope;
  ParallelExecutor executor(Parse(R"(
    input x: float32[rows, ?]
    input bias: float32[]
    y = Add(x, bias)
    output y
  )"),
                            scope, {.devices = ParsePlaces("cpu:0-1")});
  const Tensor x = Counting({2, 3});
  const Tensor bias = Counting({});
  auto running = [&](const Tensor& first, const TensorMap& second) {
    return [&executor, feeds = std::vector<TensorMap>{
                           {{"x", first}, {"bias", bias}}, second}] {
      executor.RunPerDevice(feeds);
    };
  };
  auto with = [&](const Tensor& own) {
    return TensorMap{{"x", own}, {"bias", bias}};
  };
  auto refused = [](const char* text) {
    return ThrowsError(kInvalidArgument, text);
  };

  EXPECT_THAT(
      running(x, with(Tensor::Filled({DataType::kFloat64, {2, 3}}, 0))),
      refused(
          "'x' is float32[2, 3] on device 0, but float64[2, 3] on device 1"));
  EXPECT_THAT(running(x, with(Counting({2, 4}))),
              refused("float32[2, 4] on device 1"));
  EXPECT_THAT(running(x, with(Counting({2}))),
              refused("the input is float32[rows, ?]"));
  EXPECT_THAT(
      running(x, with(x.WithLod({{0, 2}}))),
      refused("dense on device 0, but ragged with 1 level on device 1"));
  EXPECT_THAT(running(x.WithRows({{0, 1}, 40}), with(x.WithRows({{0, 1}, 41}))),
              refused("height 40 on device 0, but sparse with height 41"));
  EXPECT_THAT(running(x, {{"bias", bias}}),
              refused("'x' was not fed on device 1"));
  EXPECT_THAT(running(x, {{"x", x}, {"bias", Counting({}, 1)}}),
              refused("'bias' is not split, but differs"));
  EXPECT_THAT([&] { executor.RunPerDevice({with(x)}); },
              refused("feeds for 1 devices, but the executor has 2"));
}

}  // namespace
}  // namespace weft
