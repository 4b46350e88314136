#include <bit>
#include <cmath>
#include <vector>

#include "weft/framework/core/dataflow.h"
#include "weft/framework/core/interpreter.h"
#include "weft/framework/core/random_state.h"
#include "weft/operators/builtin_ops.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

using enum ErrorCode;
constexpr DataType kFloat = DataType::kFloat32;

Tensor Floats(const std::vector<float>& values) {
  return Tensor::Of({std::ssize(values)}, values);
}

TEST(TensorTest, CopiesShareElementsAndClonesDoNot) {
  Tensor original = Floats({1, 2});
  const Tensor copy = original;
  const Tensor clone = original.Clone();
  original.elements<float>()[0] = 9;
  EXPECT_EQ(copy, Floats({9, 2}));
  EXPECT_EQ(clone, Floats({1, 2}));
}

TEST(TensorTest, BorrowUsesTheCallersMemory) {
  std::vector<int32_t> memory = {1, 2, 3, 4};
  const Tensor tensor =
      Tensor::Borrow({DataType::kInt32, {2, 2}}, memory.data());
  memory[3] = 7;
  EXPECT_EQ(tensor, Tensor::Of<int32_t>({2, 2}, {1, 2, 3, 7}));
}

TEST(TensorTest, RefusesWhatCannotBe) {
  EXPECT_THAT([] { Tensor({kFloat, {2, -1}}).size(); },
              ThrowsError(kInvalidArgument, "negative"));
  EXPECT_THAT([] { Tensor({kFloat, {1LL << 40, 0, 1LL << 40}}).size(); },
              ThrowsError(kInvalidArgument, "too large"));
  EXPECT_THAT([] { Tensor::Of<float>({3}, {1, 2}); },
              ThrowsError(kInvalidArgument, "2 elements do not make"));
  EXPECT_THAT([] { Floats({1}).elements<double>(); },
              ThrowsError(kInvalidArgument, "expected float64"));
  EXPECT_THAT([] { Floats({1, 2}).Reshaped({3}); },
              ThrowsError(kInvalidArgument, "float32[3]"));
}

template <typename T>
uint16_t BitsOf(double value) {
  return std::bit_cast<uint16_t>(T(value));
}

TEST(ShortFloatTest, HasTheBitsOfItsStandard) {
  EXPECT_EQ(BitsOf<Float16>(1), 0x3c00);
  EXPECT_EQ(BitsOf<Float16>(-0.0), 0x8000);
  EXPECT_EQ(BitsOf<Float16>(0x1p-24), 0x0001);
  EXPECT_EQ(BitsOf<Float16>(65519), 0x7bff);
  EXPECT_EQ(BitsOf<Float16>(65520), 0x7c00);
  EXPECT_EQ(BitsOf<Float16>(-1e300), 0xfc00);
  EXPECT_EQ(BitsOf<Float16>(1e-300), 0);
  EXPECT_EQ(BitsOf<Bfloat16>(-2), 0xc000);
  EXPECT_EQ(BitsOf<Bfloat16>(0x1p-133), 0x0001);
  EXPECT_TRUE(std::isnan(+Float16(NAN)) && std::isnan(+Bfloat16(NAN)));
  EXPECT_EQ(+Float16(INFINITY), INFINITY);
}

template <typename T>
void ExpectRoundsToNearestEven() {
  for (uint16_t bits = 0; bits + 1 < BitsOf<T>(INFINITY); ++bits) {
    const auto next = static_cast<uint16_t>(bits + 1);
    const double low = std::bit_cast<T>(bits);
    const double high = std::bit_cast<T>(next);
    const double middle = (low + high) / 2;
    ASSERT_EQ(BitsOf<T>(low), bits);
    ASSERT_EQ(BitsOf<T>(std::nextafter(middle, low)), bits);
    ASSERT_EQ(BitsOf<T>(middle), bits % 2 == 0 ? bits : next);
    ASSERT_EQ(BitsOf<T>(std::nextafter(middle, high)), next);
  }
}

TEST(ShortFloatTest, RoundsToNearestEven) {
  ExpectRoundsToNearestEven<Float16>();
  ExpectRoundsToNearestEven<Bfloat16>();
}

TEST(NarrowTypesTest, AreWidenedForAnOpAndRoundedOnce) {
  const auto sum = [](const Tensor& x) {
    Program program;
    program.AddInput({"x", x.dtype(), {"n"}});
    program.AddOp({"ReduceSum", {"x"}, {"y"}});
    Scope scope;
    return Interpret(program, BuiltinOps(), scope, {{"x", x}}, {"y"})[0];
  };
  // Added one by one in float16, they would never get past 2048.
  EXPECT_EQ(sum(Tensor::Filled({DataType::kFloat16, {3000}}, 1)),
            Tensor::Filled({DataType::kFloat16, {1}}, 3000));
  EXPECT_EQ(sum(Tensor::Of<uint8_t>({2}, {200, 100})),
            Tensor::Of<uint8_t>({1}, {44}));
}

// Has an op "Key", which returns the key that it is given.
OpRegistry OpsWithKey() {
  OpRegistry ops = BuiltinOps();
  ops.Add({.type = "Key",
           .inputs = {0, 1},
           .draws = [](const Op&) { return true; },
           .lower = [](Rewriter&, const Call& call) { return call.inputs; }});
  return ops;
}

TEST(RandomStateTest, KeysHoldTheSeedTheStepAndTheOp) {
  const OpRegistry ops = OpsWithKey();
  Program program;
  program.AddOp({"Key", {}, {"a"}});
  program.AddOp({"Key", {""}, {"b"}});
  const Program seeded = WithRandomState(program, ops, 7);
  EXPECT_EQ(WithRandomState(seeded, ops, 8), seeded);

  Scope scope;
  for (const int64_t step : {0, 1, 2}) {
    EXPECT_THAT(Interpret(seeded, ops, scope, {}, {"a", "b"}),
                ::testing::ElementsAre(Tensor::Of<int64_t>({3}, {7, step, 0}),
                                       Tensor::Of<int64_t>({3}, {7, step, 1})));
  }
  Scope fresh;
  EXPECT_EQ(Interpret(program, ops, fresh, {}, {"b"})[0],
            Tensor::Of<int64_t>({3}, {0, 0, 1}));
}

TEST(AttributesTest, GettersCheckTheKind) {
  const Attributes attributes = {{"axis", 2}, {"mode", "same"}};
  EXPECT_EQ(attributes.GetFloat("axis"), 2.0);
  EXPECT_EQ(attributes.GetInt("group", 1), 1);
  EXPECT_THAT([&] { attributes.GetInt("mode", 0); },
              ThrowsError(kInvalidArgument, "'mode' must be an integer"));
  EXPECT_THAT([&] { attributes.GetInts("pads"); },
              ThrowsError(kInvalidArgument, "'pads' is missing"));
}

TEST(ProgramTest, RefusesBadNamesAndStaysAsItWas) {
  Program program;
  program.AddInput({"x", kFloat, {"batch"}});
  const Program before = program;
  EXPECT_THAT([&] { program.AddInput({"x"}); },
              ThrowsError(kInvalidArgument, "'x' is declared twice"));
  EXPECT_THAT([&] { program.AddOp({"Neg", {"z\n"}, {"y"}}); },
              ThrowsError(kInvalidArgument, "reads 'z\\x0a'"));
  EXPECT_THAT([&] { program.AddOp({"Two", {"x"}, {"y", "y"}}); },
              ThrowsError(kInvalidArgument, "writes 'y' twice"));
  EXPECT_THAT([&] { program.AddOutput("y"); },
              ThrowsError(kInvalidArgument, "'y' is not a variable"));
  EXPECT_EQ(program, before);
  EXPECT_EQ(program.UnusedName("x"), "x_2");
}

TEST(OpRegistryTest, ListsEveryUnknownOpAtOnce) {
  Program program;
  program.AddInput({"x"});
  for (const char* type : {"Foo", "Relu", "Bar", "Foo"}) {
    program.AddOp({type, {"x"}, {"x"}});
  }
  EXPECT_THAT([&] { BuiltinOps().CheckKnows(program); },
              ThrowsError(kUnsupported, "unsupported ops: 'Bar', 'Foo'"));
}

TEST(OpRegistryTest, RefusesTakenAndIncompleteDefinitions) {
  OpRegistry ops = BuiltinOps();
  OpDef def = *ops.Find("Relu");
  EXPECT_THAT([&] { ops.Add(def); }, ThrowsError(kInvalidArgument, "taken"));
  EXPECT_THAT([&] { ops.Add({"New"}); },
              ThrowsError(kInvalidArgument, "shape rule"));
  def.type = "New";
  ops.Add(def);
  EXPECT_NE(ops.Find("New"), nullptr);
  EXPECT_EQ(BuiltinOps().Find("New"), nullptr);
}

TEST(ScopeTest, KeepsItsOwnCopy) {
  Scope scope;
  Tensor value = Floats({1});
  scope.Set("w", value);
  value.elements<float>()[0] = 2;
  scope.Get("w").elements<float>()[0] = 3;
  EXPECT_EQ(scope.Get("w"), Floats({1}));
  EXPECT_EQ(scope.Names(), std::vector<std::string>{"w"});
  EXPECT_THAT([&] { scope.Get("v"); }, ThrowsError(kNotFound, "'v'"));
}

// y = (x + a) * (x + a), by way of a reassigned h; then a and b swap.
Program Swapping() {
  Program program;
  program.AddInput({"x", kFloat, {"batch"}});
  program.AddPersistent({"a", Floats({1})});
  program.AddPersistent({"b", Floats({10})});
  program.AddOp({"Add", {"x", "a"}, {"h"}});
  program.AddOp({"Mul", {"h", "h"}, {"h"}});
  program.AddOp({"Identity", {"h"}, {"y"}});
  program.AddOp({"Identity", {"a"}, {"old_a"}});
  program.AddOp({"Identity", {"b"}, {"a"}});
  program.AddOp({"Identity", {"old_a"}, {"b"}});
  program.AddOutput("y");
  return program;
}

void ExpectSwaps(const Program& program) {
  Scope scope;
  const TensorMap feeds = {{"x", Floats({1, 2, 3})}};
  EXPECT_EQ(Interpret(program, BuiltinOps(), scope, feeds)[0],
            Floats({4, 9, 16}));
  EXPECT_EQ(scope.Get("a"), Floats({10}));
  EXPECT_EQ(Interpret(program, BuiltinOps(), scope, feeds, {"h", "a", "b"}),
            (std::vector{Floats({121, 144, 169}), Floats({1}), Floats({10})}));
}

TEST(InterpreterTest, RunsOpsInOrderAndKeepsPersistents) {
  ExpectSwaps(Swapping());
}

TEST(InterpreterTest, ChecksOpsAgainstTheirDefinitions) {
  auto running = [](const Op& op) {
    return [op] {
      Program program = Swapping();
      program.AddOp(op);
      Scope scope;
      Interpret(program, BuiltinOps(), scope, {{"x", Floats({1, 2})}});
    };
  };
  EXPECT_THAT(running({"Add", {"x"}, {"z"}, {}, "sum"}),
              ThrowsError(kInvalidArgument,
                          "Add 'sum' (writing 'z'): the number "
                          "of inputs of Add must be 2, not 1"));
  EXPECT_THAT(
      running({"Add", {"", "x"}, {"z"}}),
      ThrowsError(kInvalidArgument, "input 0 of Add cannot be left out"));
  EXPECT_THAT(running({"Neg", {"x"}, {"z"}, {{"axis", 0}}}),
              ThrowsError(kUnsupported, "no attribute 'axis'"));
  EXPECT_THAT(running({"Neg", {"x"}, {"a"}}),
              ThrowsError(kInvalidArgument, "leaves a float32[2] in it"));
}

TEST(DataflowTest, ToProgramMeansTheSameForOtherSizes) {
  const Program program = Swapping();
  const OpRegistry ops = BuiltinOps();
  const TensorMap example = {{"x", Floats({0, 0})}};
  ExpectSwaps(Dataflow(program, ops, example, program.outputs()).ToProgram());
}

TEST(DataflowTest, AssignmentsTakeEffectTogether) {
  Program program;
  program.AddPersistent({"a", Floats({1})});
  program.AddPersistent({"b", Floats({2})});
  const OpRegistry ops = BuiltinOps();
  const TensorMap no_feeds;
  Dataflow dataflow(program, ops, no_feeds, {});
  dataflow.Assign("a", dataflow.Initial("b"));
  dataflow.Assign("b", dataflow.Initial("a"));
  Scope scope;
  EXPECT_EQ(Interpret(dataflow.ToProgram(), ops, scope, {}, {"a", "b"}),
            (std::vector{Floats({2}), Floats({1})}));
}

TEST(DataflowTest, NeedsNoFeedForOpsThatItDrops) {
  Program program = Swapping();
  program.AddInput({"labels", kFloat, {"batch"}});
  program.AddOp({"Sub", {"y", "labels"}, {"error"}});
  const OpRegistry ops = BuiltinOps();
  const TensorMap feeds = {{"x", Floats({0})}};
  EXPECT_EQ(Dataflow(program, ops, feeds, program.outputs()).nodes().size(), 6);
  const std::vector<std::string> roots = {"error"};
  EXPECT_THAT([&] { Dataflow(program, ops, feeds, roots).num_values(); },
              ThrowsError(kInvalidArgument, "input 'labels' was not fed"));
}

}  // namespace
}  // namespace weft
