// Holds every op to what its definition promises the planner and training.

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "weft/tests/operators/cases.h"
#include "weft/tests/operators/harness.h"
#include "weft/tests/support/testing.h"

namespace weft::operators {
namespace {

const OpDef& Def(const Case& op) { return *Ops().Find(op.type); }

bool IsFloatData(const Case& op, int input) {
  return Def(op).use(input) == InputUse::kData &&
         IsFloat(op.inputs[input].dtype());
}

// Of a tensor of floats.
Tensor Like(const TensorType& type, const std::vector<double>& elements) {
  if (type.dtype == DataType::kFloat64) return Tensor::Of(type.shape, elements);
  return F32(type.shape, {elements.begin(), elements.end()});
}

Tensor Plus(const Tensor& a, const Tensor& b) {
  std::vector<double> sums = a.ToVector<double>();
  const std::vector<double> terms = b.ToVector<double>();
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += terms[i];
  return Like(a.type(), sums);
}

TEST(CasesTest, CoverEveryPrimitive) {
  // The optimizers have tests of their own.
  std::set<std::string> covered = {"weft.Sgd", "weft.Momentum", "weft.Adam",
                                   "weft.RequireRows"};
  for (const Case& op : Cases()) covered.insert(op.type);
  for (const OpDef* def : Ops().All()) {
    EXPECT_TRUE(def->lower || covered.contains(def->type))
        << def->type << " needs a case";
  }
}

// The gradient of sum(dy * y) for one input, by central differences.
Tensor FiniteDifferences(Case op, int input, const Tensor& dy, double step) {
  const TensorType type = op.inputs[input].type();
  const std::vector<double> x = op.inputs[input].ToVector<double>();
  const std::vector<double> weights = dy.ToVector<double>();
  std::vector<double> gradient(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    for (const double change : {step, -step}) {
      std::vector<double> moved = x;
      moved[i] += change;
      op.inputs[input] = Like(type, moved);
      const std::vector<double> y = Apply(op).ToVector<double>();
      for (size_t j = 0; j < y.size(); ++j)
        gradient[i] += weights[j] * y[j] / (2 * change);
    }
  }
  return Like(type, gradient);
}

TEST(GradientRulesTest, MatchFiniteDifferences) {
  for (const Case& op : Cases()) {
    if (!Def(op).gradient && !Def(op).lower) continue;
    SCOPED_TRACE(ToString(op));
    const Tensor dy = RandomTensor(Apply(op).type(), 7);
    std::vector<int> inputs;
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      if (IsFloatData(op, i)) inputs.push_back(i);
    }
    if (inputs.empty()) continue;
    const Tensors together = Gradients(op, dy, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      // The float32 cases are piecewise linear, so a long step is exact.
      const bool precise = op.inputs[inputs[i]].dtype() == DataType::kFloat64;
      const auto matches = TensorNear(
          FiniteDifferences(op, inputs[i], dy, precise ? 1e-6 : 1.0 / 64),
          precise ? 1e-7 : 2e-4);
      EXPECT_THAT(together[i], matches) << "input " << inputs[i];
      EXPECT_THAT(Gradients(op, dy, {inputs[i]})[0], matches)
          << "input " << inputs[i] << " alone";
    }
  }
}

// The axis that has `label`, or -1.
int AxisWith(const std::vector<int>& axes, int label) {
  const auto found = std::ranges::find(axes, label);
  return found == axes.end() ? -1 : static_cast<int>(found - axes.begin());
}

// Positions [begin, end) along an axis; for axis -1, all of the tensor.
Tensor Slice(const Tensor& tensor, int axis, int64_t begin, int64_t end) {
  if (axis < 0) return tensor;
  TensorType type = tensor.type();
  type.shape[axis] = end - begin;
  Tensor slice(type);
  const int64_t rows = NumElements(std::span(type.shape).first(axis));
  const size_t step = tensor.bytes() / rows / tensor.shape()[axis];
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(
        static_cast<const std::byte*>(tensor.data()) +
            (row * tensor.shape()[axis] + begin) * step,
        (end - begin) * step,
        static_cast<std::byte*>(slice.data()) + row * (end - begin) * step);
  }
  return slice;
}

// The size of each label's axes, which must agree. The rows of sequences are
// left out, since they cannot be split on their own.
std::map<int, int64_t> LabelSizes(const AxisLabels& labels,
                                  const Signature& signature) {
  std::map<int, int64_t> sizes;
  const auto add = [&](const auto& lists,
                       const std::vector<TensorType>& types) {
    for (size_t i = 0; i < lists.size(); ++i) {
      for (size_t axis = 0; axis < lists[i].size(); ++axis) {
        if (lists[i][axis] == AxisLabels::kWhole) continue;
        const int64_t size = types.at(i).shape.at(axis);
        EXPECT_EQ(sizes.try_emplace(lists[i][axis], size).first->second, size);
      }
    }
  };
  add(labels.inputs, signature.inputs);
  add(labels.outputs, signature.outputs);
  if (labels.sequences) sizes.erase(labels.sequences->rows);
  return sizes;
}

// The part of a tensor for positions [begin, end) along `label`. If those are
// sequences, their rows go with them.
Tensor Shard(const Case& op, const AxisLabels& labels, int label,
             const std::vector<int>& axes, const Tensor& tensor, int64_t begin,
             int64_t end) {
  if (labels.sequences &&
      label == labels.inputs[labels.sequences->lengths][0]) {
    const int axis = AxisWith(axes, labels.sequences->rows);
    const auto lengths =
        op.inputs[labels.sequences->lengths].elements<int64_t>().begin();
    if (axis >= 0) {
      return Slice(tensor, axis, std::reduce(lengths, lengths + begin),
                   std::reduce(lengths, lengths + end));
    }
  }
  return Slice(tensor, AxisWith(axes, label), begin, end);
}

void ExpectShardsGiveWhole(const Case& op, int label, int64_t size,
                           double tolerance) {
  SCOPED_TRACE(StrCat(ToString(op), " along label ", label));
  const Signature signature = SignatureOf(op);
  AxisLabels labels = Def(op).labels(signature);
  labels.inputs.resize(signature.inputs.size());
  labels.outputs.resize(signature.outputs.size());
  ASSERT_EQ(labels.reduction, Reduction::kSum);
  const Tensors whole = ApplyAll(op);
  std::map<size_t, Tensor> sums;

  const std::array<int64_t, 5> cuts = {0, 1, 1, size * 2 / 3 + 1, size};
  for (size_t shard = 0; shard + 1 < cuts.size(); ++shard) {
    const auto cut = [&](const Tensors& tensors, const auto& lists) {
      Tensors shards;
      for (size_t i = 0; i < tensors.size(); ++i) {
        shards.push_back(Shard(op, labels, label, lists[i], tensors[i],
                               cuts[shard], cuts[shard + 1]));
      }
      return shards;
    };
    const Tensors expected = cut(whole, labels.outputs);
    Tensors outputs;
    for (const Tensor& output : expected)
      outputs.push_back(Garbage(output.type()));
    RunKernel(Def(op), signature, cut(op.inputs, labels.inputs), outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (AxisWith(labels.outputs[i], label) >= 0 || labels.sequences) {
        EXPECT_THAT(outputs[i], TensorNear(expected[i], tolerance))
            << "shard " << shard;
      } else {
        sums[i] = shard == 0 ? outputs[i] : Plus(sums[i], outputs[i]);
      }
    }
  }
  for (const auto& [i, sum] : sums)
    EXPECT_THAT(sum, TensorNear(whole[i], tolerance));
}

// Long float32 sums that are taken in another order differ by this much.
constexpr double kLargeTolerance = 5e-4;

TEST(LabelRulesTest, ShardsGiveTheWhole) {
  for (const Case& op : Cases()) {
    if (!Def(op).labels) continue;
    const Signature signature = SignatureOf(op);
    const auto sizes = LabelSizes(Def(op).labels(signature), signature);
    EXPECT_FALSE(sizes.empty()) << ToString(op);
    for (const auto& [label, size] : sizes)
      ExpectShardsGiveWhole(op, label, size, 1e-5);
  }
}

// Shards fall into other blocks and tiles than the whole batch does.
TEST(LabelRulesTest, LargeShardsGiveTheWhole) {
  for (const Case& op : LargeCases()) {
    if (!Def(op).labels) continue;
    const Signature signature = SignatureOf(op);
    const int64_t size = LabelSizes(Def(op).labels(signature), signature).at(0);
    ExpectShardsGiveWhole(op, 0, size, kLargeTolerance);
  }
}

TEST(LabelRulesTest, LinearOpsPassSumsThrough) {
  for (const Case& a : Cases()) {
    if (!Def(a).labels || !Def(a).labels(SignatureOf(a)).linear) continue;
    Case b = a;
    Case sum = a;
    for (int i = 0; i < std::ssize(a.inputs); ++i) {
      if (!IsFloatData(a, i)) continue;
      b.inputs[i] = RandomTensor(a.inputs[i].type(), 1000 + i);
      sum.inputs[i] = Plus(a.inputs[i], b.inputs[i]);
    }
    EXPECT_THAT(Apply(sum), TensorNear(Plus(Apply(a), Apply(b))))
        << ToString(a);
  }
}

TEST(KernelsTest, WorkInPlaceWhereTheySayTheyDo) {
  for (const Case& op : Cases()) {
    for (const auto& [input, output] : Def(op).in_place) {
      const Signature signature = SignatureOf(op);
      if (signature.inputs[input] != signature.outputs[output]) continue;
      Tensors inputs = op.inputs;
      Tensors outputs = GarbageOutputs(signature);
      outputs[output] = inputs[input] = inputs[input].Clone();
      RunKernel(Def(op), signature, inputs, outputs);
      EXPECT_EQ(outputs, ApplyAll(op)) << ToString(op);
    }
  }
}

TEST(KernelsTest, ThreadsChangeOnlyRoundingAndRepeatTheirBits) {
  for (const Case& op : LargeCases()) {
    SCOPED_TRACE(ToString(op));
    const Signature signature = SignatureOf(op);
    const Tensors expected = ApplyAll(op);
    Tensors first = GarbageOutputs(signature);
    Tensors second = GarbageOutputs(signature);
    RunKernel(Def(op), signature, op.inputs, first, 3);
    RunKernel(Def(op), signature, op.inputs, second, 3);
    EXPECT_EQ(first, second);
    for (size_t i = 0; i < first.size(); ++i) {
      EXPECT_THAT(first[i], TensorNear(expected[i], kLargeTolerance));
    }
  }
}

TEST(FlopsTest, CountAMultiplyAndAnAddForEachTerm) {
  const auto flops = [](const Case& op) {
    return Def(op).flops(SignatureOf(op));
  };
  EXPECT_EQ(flops({"weft.MatMul", {Zeros({7, 2, 3}), Zeros({3, 5})}}),
            2 * 7 * 2 * 3 * 5);

  const Tensor x = Zeros({7, 4, 6});
  const Tensor w = Zeros({10, 2, 3});
  const Tensor y = Zeros({7, 10, 4});
  const Attributes groups = {{"group", 2}};
  const double expected = 2 * (7 * 10 * 4) * (2 * 3);
  EXPECT_EQ(flops({"Conv", {x, w}, groups}), expected);
  EXPECT_EQ(flops({"weft.ConvGradInput", {y, w, x}, groups}), expected);
  EXPECT_EQ(flops({"weft.ConvGradWeights", {x, y, w}, groups}), expected);
}

}  // namespace
}  // namespace weft::operators
