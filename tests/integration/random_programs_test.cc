// The promise itself: whatever the program, devices, strategy and schedule, the
// answer is the interpreter's. On sim, each plan's order is proved as well.

#include <map>
#include <random>
#include <string>
#include <vector>

#include "weft/framework/core/interpreter.h"
#include "weft/framework/io/text_format.h"
#include "weft/framework/parallel_executor.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

// Wide enough that even one row is large enough to have its memory reused.
constexpr int64_t kWidth = 128;
constexpr int64_t kNarrow = 2;
constexpr DataType kDouble = DataType::kFloat64;

// Writes ops over a few variables of each of a few shapes, so that most are
// overwritten many times, persistents and inputs among them.
class Generator {
 public:
  Generator(uint64_t seed, int devices) : random_(seed), devices_(devices) {
    program_.AddInput({"rows0", kDouble, {"batch", kWidth}});
    program_.AddInput({"columns0", kDouble, {kWidth, "batch"}});
    program_.AddInput({"vector0", kDouble, {kWidth}});
    for (const char* kind : {"rows", "columns", "vector"}) {
      variables_[kind].push_back(StrCat(kind, 0));
    }
    for (int i = 1; i < 3; ++i) {
      AddPersistent("vector", i, {kWidth});
      AddPersistent("matrix", i, {kWidth, kNarrow});
    }
    program_.AddOp({"Shape", {"rows0"}, {"shape"}});
    AddInts("first_axis", {0});
    AddInts("flat", {-1});
    AddInts("cut", {kWidth, -1});

    for (int i = 0; i < 40; ++i) AddStatement();
    for (const auto& [kind, names] : variables_) program_.AddOutput(Read(kind));
  }

  const Program& program() const { return program_; }

 private:
  int Below(size_t count) { return static_cast<int>(random_() % count); }

  std::optional<int> SometimesADevice() {
    return Below(12) == 0 ? std::optional(Below(devices_)) : std::nullopt;
  }

  void AddPersistent(const std::string& kind, int number, const Shape& shape) {
    program_.AddPersistent(
        {.name = StrCat(kind, number),
         .initial = RandomTensor({kDouble, shape}, random_()),
         .device = SometimesADevice()});
    variables_[kind].push_back(StrCat(kind, number));
  }

  void AddInts(const std::string& name, const std::vector<int64_t>& values) {
    program_.AddOp({"Constant", {}, {name}, {{"value_ints", values}}});
  }

  std::string Read(const std::string& kind) {
    return variables_[kind][Below(variables_[kind].size())];
  }

  // Returns the variable, of this kind, that the op writes.
  std::string Emit(const std::string& kind, const std::string& type,
                   const std::vector<std::string>& inputs,
                   const Attributes& attributes = {}) {
    std::string output = StrCat(kind, Below(5));
    if (!program_.Has(output) && kind != "other") {
      variables_[kind].push_back(output);
    }
    program_.AddOp(
        {type, inputs, {output}, attributes, "", SometimesADevice()});
    return output;
  }

  // Products and sums are bounded again, so that rounding is not amplified.
  void AddStatement() {
    const std::string kind =
        std::vector{"rows", "rows", "columns", "vector", "matrix"}[Below(5)];
    switch (Below(13)) {
      case 0:
        Emit(kind, "Tanh", {Read(kind)});
        break;
      case 1:
        Emit(kind, Below(2) == 0 ? "Identity" : "Neg", {Read(kind)});
        break;
      case 2:
        Emit(kind, Below(2) == 0 ? "Add" : "Sub", {Read(kind), Read(kind)});
        break;
      case 3:
        Emit(kind, "Tanh", {Emit(kind, "Mul", {Read(kind), Read(kind)})});
        break;
      case 4:
        Emit("rows", "Add", {Read("vector"), Read("rows")});
        break;
      case 5:
        Emit("vector", Below(2) == 0 ? "ReduceSum" : "ReduceMean",
             {Read("rows"), "first_axis"}, {{"keepdims", 0}});
        break;
      case 6:
        Emit("matrix", "MatMul",
             {Read("columns"),
              Emit("other", "Sigmoid",
                   {Emit("other", "MatMul", {Read("rows"), Read("matrix")})})});
        break;
      case 7:
        Emit("columns", "Transpose", {Read("rows")});
        break;
      case 8:
        Emit("rows", "Transpose", {Read("columns")});
        break;
      case 9:
        Emit("rows", "Expand", {Read("vector"), "shape"});
        break;
      case 10:
        Emit("rows", "Softmax", {Read("rows")}, {{"axis", Below(2)}});
        break;
      case 11:  // Folds the batch into another axis, at either end of it.
        Emit("columns", "Reshape",
             {Emit("other", "Tanh",
                   {Emit("other", "Reshape",
                         {Read(Below(2) == 0 ? "rows" : "columns"), "flat"})}),
              "cut"});
        break;
      default:
        Emit("rows", "Reshape", {Read("columns"), "shape"});
    }
  }

  std::mt19937_64 random_;
  int devices_;
  Program program_;
  std::map<std::string, std::vector<std::string>> variables_;
};

void ExpectTheInterpretersAnswers(const Program& program,
                                  const ExecutorOptions& options) {
  Scope reference;
  Scope scope;
  ParallelExecutor executor(program, scope, options);
  uint64_t seed = options.seed;
  for (int64_t rows : {9, 9, 1, 9, 2}) {
    const TensorMap feeds = {
        {"rows0", RandomTensor({kDouble, {rows, kWidth}}, ++seed)},
        {"columns0", RandomTensor({kDouble, {kWidth, rows}}, ++seed)},
        {"vector0", RandomTensor({kDouble, {kWidth}}, ++seed)},
    };
    const std::vector<Tensor> expected =
        Interpret(program, options.ops, reference, feeds);
    const std::vector<Tensor> actual = executor.Run(feeds);
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_THAT(actual[i], TensorNear(expected[i], 1e-6))
          << program.outputs()[i] << " with " << rows << " rows";
    }
  }
  for (const std::string& name : reference.Names()) {
    ASSERT_THAT(scope.Get(name), TensorNear(reference.Get(name), 1e-6)) << name;
  }
}

class RandomProgramTest : public ::testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(On, RandomProgramTest,
                         ::testing::Values("cpu:0", "cpu:0-1", "cpu:0-2",
                                           "cpu:0-7", "sim:0", "sim:0-1",
                                           "sim:0-2", "sim:0-7",
                                           "cpu:0-1,sim:0-1"));

TEST_P(RandomProgramTest, GivesTheOneDeviceAnswer) {
  const std::vector<Place> places = ParsePlaces(GetParam());
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const Generator generator(seed, static_cast<int>(places.size()));
    const ExecutorOptions options = {
        .devices = places,
        .threads = 1 + static_cast<int>(seed % 3),
        .reduce = seed % 2 == 0 ? ReduceStrategy::kAllReduce
                                : ReduceStrategy::kReduce,
        .seed = seed,
    };
    ExpectTheInterpretersAnswers(generator.program(), options);
    ASSERT_FALSE(HasFailure()) << "seed " << seed << ":\n"
                               << PrintProgram(generator.program());
  }
}

}  // namespace
}  // namespace weft
