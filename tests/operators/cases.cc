#include "weft/tests/operators/cases.h"

#include <numeric>
#include <utility>

#include "weft/tests/support/testing.h"

namespace weft::operators {
namespace {

// Gives different numbers at each call.
class Maker {
 public:
  Tensor Real(Shape shape) {
    return Make(DataType::kFloat64, std::move(shape), -1, 1);
  }
  Tensor Positive(Shape shape) {
    return Make(DataType::kFloat64, std::move(shape), 0.5, 2);
  }
  Tensor Float(Shape shape) {
    return Make(DataType::kFloat32, std::move(shape), -1, 1);
  }
  Tensor Bool(Shape shape) {
    return Make(DataType::kBool, std::move(shape), 0, 2);
  }
  Tensor Index(Shape shape, int bound) {
    return Make(DataType::kInt64, std::move(shape), 0, bound);
  }

 private:
  Tensor Make(DataType dtype, Shape shape, double low, double high) {
    return RandomTensor({dtype, std::move(shape)}, ++seed_, low, high);
  }

  uint64_t seed_ = 0;
};

// Shuffled float32s, no two of them close.
Tensor Distinct(Shape shape) {
  Tensor tensor = Zeros(std::move(shape));
  int64_t step = tensor.size() * 3 / 8;
  while (std::gcd(step, tensor.size()) != 1) ++step;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    tensor.elements<float>()[i] =
        static_cast<float>(i * step % tensor.size()) / 16;
  }
  return tensor;
}

std::vector<Case> ElementwiseCases(Maker& m) {
  std::vector<Case> cases = {
      {"Not", {m.Bool({4, 3})}},
      {"Where", {m.Bool({4, 1}), m.Real({4, 3}), m.Real({3})}},
      {"Where", {m.Bool({4, 3}), m.Real({}), m.Real({4, 1})}},
      {"Cast", {m.Float({4, 3})}, {{"to", 11}}},
      {"Cast", {m.Index({4, 3}, 9)}, {{"to", 6}}},
      {"Equal", {m.Index({4, 3}, 2), m.Index({3}, 2)}},
      {"Sqrt", {m.Positive({4, 5})}},
      {"Log", {m.Positive({4, 5})}},
      {"Max", {m.Real({4, 3}), m.Real({3}), m.Real({4, 1})}},
  };
  for (const char* type : {"Neg", "Exp", "Tanh", "Sigmoid", "Relu"}) {
    cases.push_back({type, {m.Real({4, 5})}});
  }
  for (const char* type :
       {"Add", "Sub", "Mul", "Div", "weft.Min", "weft.Max", "Less", "Greater",
        "weft.ReluGrad", "weft.TanhGrad"}) {
    cases.push_back({type, {m.Positive({4, 5}), m.Positive({4, 5})}});
    cases.push_back({type, {m.Positive({4, 1, 3}), m.Positive({5, 1})}});
    cases.push_back({type, {m.Positive({}), m.Positive({4})}});
  }
  return cases;
}

std::vector<Case> ShapeCases(Maker& m) {
  return {
      {"Constant", {}, {{"value", m.Real({2})}}},
      {"Shape", {m.Real({4, 3})}},
      {"Size", {m.Real({4, 3})}},
      {"weft.AxesOrAll", {m.Real({4, 3}), Ints({})}},
      {"Identity", {m.Real({4, 3})}},
      {"Reshape", {m.Real({4, 3}), Ints({2, -1})}},
      {"Reshape", {m.Real({3, 0}), Ints({0, 5})}, {{"allowzero", 1}}},
      {"Flatten", {m.Real({4, 3, 2})}},
      {"Squeeze", {m.Real({4, 1, 3})}},
      {"Unsqueeze", {m.Real({4, 3}), Ints({1})}},
      {"Transpose", {m.Real({4, 3, 5})}, {{"perm", List{1, 2, 0}}}},
      {"Transpose", {m.Real({4, 3})}},
      {"Expand", {m.Real({4, 1}), Ints({3, 1, 5})}},
      {"Expand", {m.Real({}), Ints({4})}},
      {"Concat", {m.Real({4, 2, 3}), m.Real({4, 1, 3})}, {{"axis", 1}}},
      {"Gather", {m.Real({3, 5, 4}), m.Index({4, 3}, 5)}, {{"axis", 1}}},
      {"Gather", {m.Real({5, 3}), I64({2, 2}, {4, -1, 0, -4})}},
      {"Gather", {m.Real({3, 2, 4}), m.Index({3}, 4)}, {{"axis", -1}}},
      {"Gather", {m.Real({3, 2, 4}), I64({}, {1})}, {{"axis", 1}}},
      {"weft.RowIds", {m.Real({5, 3}), I64({4}, {4, -1, 0, -5})}},
  };
}

std::vector<Case> SumCases(Maker& m) {
  return {
      {"weft.Sum", {m.Real({4, 3, 5}), Ints({0, -1})}},
      {"weft.Sum", {m.Real({4, 3, 5}), Ints({-2})}, {{"keepdims", 0}}},
      {"weft.Sum", {m.Real({4}), Ints({0})}, {{"keepdims", 0}}},
      {"weft.Sum", {m.Real({4, 3}), Ints({})}, {{"keepdims", 0}}},
      {"weft.SumToShape", {m.Real({4, 3, 5, 2}), Ints({3, 1, 2})}},
      {"weft.SumToShape", {m.Real({1, 4, 3}), Ints({1, 3})}},
      {"weft.SumToShape", {m.Real({4, 3}), Ints({})}},
      {"ReduceSum", {m.Real({4, 3}), Ints({1})}},
      {"ReduceMean", {m.Real({4, 3, 2}), Ints({0, 2})}, {{"keepdims", 0}}},
      {"ReduceSumSquare", {m.Real({4, 3})}},
  };
}

std::vector<Case> MatMulCases(Maker& m) {
  std::vector<Case> cases = {
      {"MatMul", {m.Real({4}), m.Real({2, 4, 3})}},
      {"MatMul", {m.Real({2, 3, 4}), m.Real({4})}},
      {"Gemm",
       {m.Real({4, 3}), m.Real({5, 3}), m.Real({5})},
       {{"transB", 1}, {"alpha", 0.5}, {"beta", 2.0}}},
  };
  const std::vector<std::pair<Shape, Shape>> batches = {
      {{}, {}}, {{3}, {}}, {{}, {3}}, {{3, 1}, {2}}};
  for (const auto& [a_batch, b_batch] : batches) {
    for (const int64_t transposes : {0, 1, 2, 3}) {
      const auto matrices = [&](Shape shape, int64_t rows, int64_t columns,
                                bool transposed) {
        shape.push_back(transposed ? columns : rows);
        shape.push_back(transposed ? rows : columns);
        return m.Float(shape);
      };
      cases.push_back(
          {"weft.MatMul",
           {matrices(a_batch, 4, 3, transposes % 2 == 1),
            matrices(b_batch, 3, 5, transposes / 2 == 1)},
           {{"transpose_a", transposes % 2}, {"transpose_b", transposes / 2}}});
    }
  }
  return cases;
}

std::vector<Case> LayerCases(Maker& m) {
  const Attributes conv = {
      {"group", 2}, {"pads", List{1, 0, 0, 1}}, {"strides", List{2, 1}}};
  const Tensor x = m.Float({4, 2, 4, 3});
  const Tensor w = m.Float({4, 1, 3, 2});
  const Tensor dy = m.Float({4, 4, 2, 3});
  const Attributes pool = {{"kernel_shape", List{2, 2}},
                           {"pads", List{1, 0, 0, 0}}};
  const Tensor image = Distinct({4, 3, 3, 4});
  const Tensor labels = I64({4, 2}, {0, 1, 2, 1, 2, 2, 0, 1});
  const Attributes ignore = {{"ignore_index", 1}};
  return {
      {"Conv", {x, w, m.Float({4})}, conv},
      {"Conv", {x, w}, conv},
      {"weft.ConvGradInput", {dy, w, x}, conv},
      {"weft.ConvGradWeights", {x, dy, w}, conv, 2},
      {"MaxPool", {image}, pool},
      {"weft.MaxPoolGrad", {m.Float({4, 3, 3, 3}), image}, pool},
      {"Softmax", {m.Real({4, 5})}},
      {"Softmax", {m.Real({4, 5, 3})}, {{"axis", 1}}},
      {"LogSoftmax", {m.Real({4, 19})}},
      {"LogSoftmax", {m.Real({4, 5, 3})}, {{"axis", -3}}},
      {"weft.LogSoftmaxGrad",
       {m.Real({4, 5, 3}), m.Real({4, 5, 3})},
       {{"axis", 1}}},
      {"weft.Nll", {m.Real({4, 3}), m.Index({4}, 3)}},
      {"weft.Nll", {m.Real({4, 3, 2}), labels}, ignore},
      {"weft.NllGrad", {m.Real({4, 2}), labels, m.Real({4, 3, 2})}, ignore},
      {"NegativeLogLikelihoodLoss", {m.Real({4, 3, 2}), labels}, ignore},
      {"SoftmaxCrossEntropyLoss", {m.Real({4, 3, 2}), labels, m.Positive({3})}},
  };
}

std::vector<Case> SparseCases(Maker& m) {
  const Tensor rows = Ints({2, 0, 2, 1, 2});
  return {
      {"weft.SelectedRows", {rows, m.Real({5, 4}), Ints({3, 4})}},
      {"weft.SelectedRows", {rows, m.Real({5, 2, 3}), Ints({7, 2, 3})}},
      {"weft.JoinRows", {rows, m.Real({5, 4}), rows, m.Real({5, 4})}, {}, 2},
      {"weft.MergeRows", {rows, m.Real({5, 4}), Ints({7, 4})}},
      {"weft.SparseSgd", {m.Real({7, 4}), rows, m.Real({5, 4}), m.Real({})}},
  };
}

std::vector<Case> SequenceCases(Maker& m) {
  // The first shard then has a sequence but no rows.
  const Tensor lengths = Ints({0, 3, 1, 0, 2, 1});
  const Tensor x = Distinct({7, 2, 3});
  std::vector<Case> cases;
  for (const char* name : {"sum", "mean", "max"}) {
    const Attributes mode = {{"mode", name}};
    cases.push_back({"weft.SegmentPool", {x, lengths}, mode});
    cases.push_back({"weft.SegmentPool", {m.Real({7}), lengths}, mode});
    cases.push_back(
        {"weft.SegmentPoolGrad", {x, lengths, m.Float({6, 2, 3})}, mode});
  }
  return cases;
}

}  // namespace

std::vector<Case> Cases() {
  Maker maker;
  std::vector<Case> all;
  for (const auto family : {ElementwiseCases, ShapeCases, SumCases, MatMulCases,
                            LayerCases, SparseCases, SequenceCases}) {
    for (Case& op : family(maker)) all.push_back(std::move(op));
  }
  return all;
}

std::vector<Case> LargeCases() {
  Maker m;
  const Tensor cube = m.Float({37, 53, 61});
  const Attributes conv = {{"pads", List{1, 1, 1, 1}}};
  const Tensor x = m.Float({12, 5, 32, 31});
  const Tensor w = m.Float({40, 5, 3, 3});
  const Tensor y = m.Float({12, 40, 32, 31});
  const Attributes pool = {{"kernel_shape", List{2, 2}},
                           {"strides", List{2, 2}}};
  const Tensor table = m.Float({400, 256});
  const Tensor rows = m.Index({700}, 400);
  const Tensor values = m.Float({700, 256});
  const Tensor lengths = Ints({100, 0, 250, 1, 49, 0, 300});
  const Attributes mean = {{"mode", "mean"}};
  return {
      {"Add", {cube, m.Float({53, 1})}},
      {"Mul", {m.Float({37, 1, 61}), cube}},
      {"Tanh", {cube}},
      {"Transpose", {cube}},
      {"Expand", {m.Float({53, 1}), Ints(cube.shape())}},
      {"Concat", {cube, cube}, {{"axis", 1}}},
      {"Gather", {cube, m.Index({50}, 53)}, {{"axis", 1}}},
      {"weft.Sum", {cube, Ints({0, 1, 2})}},
      {"weft.Sum", {cube, Ints({0})}},
      {"weft.Sum", {cube, Ints({0, 2})}},
      {"Softmax", {cube}},
      {"LogSoftmax", {cube}, {{"axis", 1}}},
      {"weft.MatMul", {cube, m.Float({37, 61, 20})}},
      {"weft.MatMul",
       {m.Float({128, 784}), m.Float({200, 784})},
       {{"transpose_b", 1}}},
      {"weft.MatMul", {m.Real({3, 31, 50}), m.Real({3, 50, 40})}},
      {"Conv", {x, w, m.Float({40})}, conv},
      {"weft.ConvGradInput", {y, w, x}, conv},
      {"weft.ConvGradWeights", {x, y, w}, conv, 2},
      {"MaxPool", {y}, pool},
      {"weft.MaxPoolGrad", {m.Float({12, 40, 16, 15}), y}, pool},
      {"weft.SelectedRows", {rows, values, Ints(table.shape())}},
      {"weft.MergeRows", {rows, values, Ints(table.shape())}},
      {"weft.SparseSgd", {table, rows, values, m.Float({})}},
      {"weft.SegmentPool", {values, lengths}, mean},
      {"weft.SegmentPoolGrad", {values, lengths, m.Float({7, 256})}, mean},
  };
}

}  // namespace weft::operators
