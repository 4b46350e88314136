#include <algorithm>
#include <cstddef>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "weft/operators/common/chunks.h"
#include "weft/operators/common/loop_nest.h"
#include "weft/operators/common/rules.h"
#include "weft/operators/shape/shape_ops.h"

namespace weft::operators {
namespace {

// Fills the output in order, reading input 0 as `nest` says.
Kernel PrepareStridedCopy(const PrepareContext& context, const LoopNest& nest) {
  const Chunks chunks(context.outputs[0].size(), 1, context.threads);
  const int64_t stride = nest.strides[0].back();
  return DispatchAll(context.outputs[0].dtype, [&]<typename T>(T) -> Kernel {
    return [=](const KernelContext& kernel) {
      chunks.Run(kernel.pool, [&](const Chunks::Chunk& chunk) {
        nest.ForEachRun(chunk.begin, chunk.end, [&](const LoopNest::Run& run) {
          const T* from = kernel.input<T>(0) + run.offsets[0];
          T* to = kernel.output<T>(0) + run.position;
          if (stride == 0) {
            std::fill_n(to, run.count, *from);
          } else if (stride == 1) {
            std::copy_n(from, run.count, to);
          } else {
            for (int64_t i = 0; i < run.count; ++i) to[i] = from[i * stride];
          }
        });
      });
    };
  });
}

// Transpose.

// For each axis of the output, the input's axis that it is.
std::vector<int> Permutation(const Attributes& attributes, int rank) {
  const std::vector<int> axes = EachAxis(rank);
  if (!attributes.Has("perm")) return {axes.rbegin(), axes.rend()};
  const std::vector<int64_t> perm = attributes.GetInts("perm");
  if (!std::ranges::is_permutation(
          perm, std::vector<int64_t>(axes.begin(), axes.end()))) {
    Fail(ErrorCode::kInvalidArgument, "perm ", perm, " is not an order of ",
         rank, " axes");
  }
  return {perm.begin(), perm.end()};
}

std::vector<int> Permutation(const Signature& signature) {
  return Permutation(signature.attributes, signature.inputs[0].rank());
}

Types TransposeShape(const Signature& signature) {
  const TensorType& x = signature.inputs[0];
  Shape shape;
  for (const int axis : Permutation(signature)) shape.push_back(x.shape[axis]);
  return {{x.dtype, shape}};
}

AxisLabels TransposeLabels(const Signature& signature) {
  return {.inputs = {EachAxis(signature.inputs[0].rank())},
          .outputs = {Permutation(signature)},
          .linear = true};
}

Values TransposeGradient(Rewriter& rewriter, const GradientCall& call) {
  const int rank = rewriter.rank(call.inputs[0]);
  const std::vector<int> permutation = Permutation(call.attributes, rank);
  std::vector<int64_t> inverse(rank);
  for (int axis = 0; axis < rank; ++axis) inverse[permutation[axis]] = axis;
  return {
      rewriter.Emit("Transpose", call.output_gradients, {{"perm", inverse}})};
}

Kernel PrepareTranspose(PrepareContext& context) {
  return PrepareStridedCopy(
      context,
      TransposeNest(context.inputs[0].shape, Permutation(context.signature)));
}

// Expand.

Types ExpandShape(const Signature& signature) {
  const TensorType& x = signature.inputs[0];
  return {
      {x.dtype, BroadcastShapes(x.shape, ConstantInts(signature, 1, "shape"))}};
}

AxisLabels ExpandLabels(const Signature& signature) {
  AxisLabels labels = ElementwiseLabels(signature);
  labels.inputs.resize(1);
  labels.linear = true;
  return labels;
}

Values ExpandGradient(Rewriter& rewriter, const GradientCall& call) {
  return {Unbroadcast(rewriter, call.output_gradients[0], call.inputs[0])};
}

Kernel PrepareExpand(PrepareContext& context) {
  return PrepareStridedCopy(context, BroadcastNest({context.inputs[0].shape},
                                                   context.outputs[0].shape));
}

// Concat.

int ConcatAxis(const Signature& signature) {
  return ResolveAxis(signature.attributes.GetInt("axis"),
                     signature.inputs[0].rank());
}

Types ConcatShape(const Signature& signature) {
  CheckSameDataType(signature.inputs);
  const int axis = ConcatAxis(signature);
  TensorType output = signature.inputs[0];
  int64_t total = 0;
  for (const TensorType& input : signature.inputs) {
    if (input.rank() == output.rank()) output.shape[axis] = input.shape[axis];
    if (input != output ||
        input.shape[axis] > std::numeric_limits<int64_t>::max() - total) {
      Fail(ErrorCode::kInvalidArgument, "cannot join ",
           signature.inputs[0].shape, " and ", input.shape, " along axis ",
           axis);
    }
    total += input.shape[axis];
  }
  output.shape[axis] = total;
  return {output};
}

AxisLabels ConcatLabels(const Signature& signature) {
  std::vector<int> axes = EachAxis(signature.inputs[0].rank());
  axes[ConcatAxis(signature)] = AxisLabels::kWhole;
  return {.inputs = std::vector(signature.inputs.size(), axes),
          .outputs = {axes},
          .linear = true};
}

Kernel PrepareConcat(PrepareContext& context) {
  const TensorType& output = context.outputs[0];
  const int64_t rows =
      AroundAxis(output.shape, ConcatAxis(context.signature)).outer;
  const size_t row_bytes = output.bytes() / rows;
  std::vector<size_t> part_bytes;
  part_bytes.reserve(context.inputs.size());
  for (const TensorType& input : context.inputs) {
    part_bytes.push_back(input.bytes() / rows);
  }
  const Chunks chunks(rows, output.size() / rows, context.threads);
  return [=](const KernelContext& run) {
    chunks.Run(run.pool, [&](const Chunks::Chunk& chunk) {
      std::byte* to = run.output<std::byte>(0) + chunk.begin * row_bytes;
      for (int64_t row = chunk.begin; row < chunk.end; ++row) {
        for (int i = 0; i < std::ssize(part_bytes); ++i) {
          to = std::copy_n(run.input<std::byte>(i) + row * part_bytes[i],
                           part_bytes[i], to);
        }
      }
    });
  };
}

// Gather.

int GatherAxis(const Signature& signature) {
  return ResolveAxis(signature.attributes.GetInt("axis", 0),
                     signature.inputs[0].rank());
}

// `list` with its entry at `axis` replaced by all of `entries`.
template <typename T>
std::vector<T> Spliced(const std::vector<T>& list, int axis,
                       const std::vector<T>& entries) {
  std::vector<T> result = list;
  result.insert(result.erase(result.begin() + axis), entries.begin(),
                entries.end());
  return result;
}

void CheckIndices(const TensorType& indices) {
  if (indices.dtype != DataType::kInt32 && indices.dtype != DataType::kInt64) {
    Fail(ErrorCode::kInvalidArgument, "indices must be int32 or int64, not ",
         indices);
  }
}

// Counts a negative index from the end.
int64_t ResolveIndex(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    Fail(ErrorCode::kInvalidArgument, "index ", index,
         " is out of range for an axis of size ", size);
  }
  return index < 0 ? index + size : index;
}

Types GatherShape(const Signature& signature) {
  const TensorType& data = signature.inputs[0];
  const TensorType& indices = signature.inputs[1];
  CheckIndices(indices);
  return {
      {data.dtype, Spliced(data.shape, GatherAxis(signature), indices.shape)}};
}

AxisLabels GatherLabels(const Signature& signature) {
  const int axis = GatherAxis(signature);
  std::vector<int> data = EachAxis(signature.inputs[0].rank());
  data[axis] = AxisLabels::kWhole;
  std::vector<int> indices = EachAxis(signature.inputs[1].rank());
  for (int& label : indices) label += signature.inputs[0].rank();
  return {.inputs = {data, indices}, .outputs = {Spliced(data, axis, indices)}};
}

// Transposes `value` so that `count` axes from `axis` on come first.
Value MoveToFront(Rewriter& rewriter, Value value, int axis, int count) {
  if (axis == 0 || count == 0) return value;
  std::vector<int64_t> perm(rewriter.rank(value));
  std::iota(perm.begin(), perm.end(), 0);
  std::rotate(perm.begin(), perm.begin() + axis, perm.begin() + axis + count);
  return rewriter.Emit("Transpose", {value}, {{"perm", perm}});
}

// The gradient of a table whose rows were picked, as sparse rows. The indices
// and `dy` are only reshaped, so they stay split with the batch.
Value TableGradient(Rewriter& rewriter, Value table, Value indices, Value dy) {
  const Value rows = rewriter.Emit(
      "Reshape",
      {rewriter.Emit("weft.RowIds", {table, indices}), rewriter.Ints({-1})});
  const Value row_shape =
      rewriter.Emit("Shape", {table}, {{"start", int64_t{1}}});
  const Value values_shape = rewriter.Emit(
      "Concat", {rewriter.ShapeOf(rows), row_shape}, {{"axis", int64_t{0}}});
  const Value values =
      rewriter.Emit("Reshape", {dy, values_shape}, {{"allowzero", int64_t{1}}});
  return rewriter.Emit(SparseValue::kOp,
                       {rows, values, rewriter.ShapeOf(table)});
}

Values GatherGradient(Rewriter& rewriter, const GradientCall& call) {
  const Value data = call.inputs[0];
  const Value indices = call.inputs[1];
  const int axis =
      ResolveAxis(call.attributes.GetInt("axis", 0), rewriter.rank(data));
  const Value gradient =
      TableGradient(rewriter, MoveToFront(rewriter, data, axis, 1), indices,
                    MoveToFront(rewriter, call.output_gradients[0], axis,
                                rewriter.rank(indices)));
  return {MoveToFront(rewriter, gradient, 1, axis)};
}

Kernel PrepareGather(PrepareContext& context) {
  const AxisSizes data =
      AroundAxis(context.inputs[0].shape, GatherAxis(context.signature));
  const TensorType& indices = context.inputs[1];
  const int64_t count = indices.size();
  const size_t slice_bytes = data.inner * SizeOf(context.outputs[0].dtype);
  const Chunks chunks(data.outer * count, data.inner, context.threads);
  return Dispatch<int32_t, int64_t>(
      indices.dtype, [&]<typename T>(T) -> Kernel {
        return [=](const KernelContext& run) {
          chunks.Run(run.pool, [&](const Chunks::Chunk& chunk) {
            for (int64_t i = chunk.begin; i < chunk.end; ++i) {
              const int64_t slice =
                  i / count * data.size +
                  ResolveIndex(run.input<T>(1)[i % count], data.size);
              std::memcpy(run.output<std::byte>(0) + i * slice_bytes,
                          run.input<std::byte>(0) + slice * slice_bytes,
                          slice_bytes);
            }
          });
        };
      });
}

// weft.RowIds.

Types RowIdsShape(const Signature& signature) {
  if (signature.inputs[0].rank() == 0) {
    Fail(ErrorCode::kInvalidArgument, "a scalar has no rows to select");
  }
  CheckIndices(signature.inputs[1]);
  return {{DataType::kInt64, signature.inputs[1].shape}};
}

AxisLabels RowIdsLabels(const Signature& signature) {
  const std::vector<int> axes = EachAxis(signature.inputs[1].rank());
  return {.inputs = {{}, axes}, .outputs = {axes}};
}

Kernel PrepareRowIds(PrepareContext& context) {
  const int64_t height = context.signature.inputs[0].shape[0];
  const TensorType& indices = context.inputs[1];
  const int64_t count = indices.size();
  return Dispatch<int32_t, int64_t>(
      indices.dtype, [&]<typename T>(T) -> Kernel {
        return [=](const KernelContext& run) {
          for (int64_t i = 0; i < count; ++i) {
            run.output<int64_t>(0)[i] =
                ResolveIndex(run.input<T>(1)[i], height);
          }
        };
      });
}

}  // namespace

void RegisterMovementOps(OpRegistry& ops) {
  ops.Add({.type = "Transpose",
           .summary = "Reorders axes",
           .attributes = {"perm"},
           .shape = TransposeShape,
           .labels = TransposeLabels,
           .gradient = TransposeGradient,
           .cpu = PrepareTranspose});
  ops.Add({.type = "Expand",
           .summary = "Broadcasts with a shape",
           .inputs = {2},
           .uses = {InputUse::kData, InputUse::kConstant},
           .shape = ExpandShape,
           .labels = ExpandLabels,
           .gradient = ExpandGradient,
           .cpu = PrepareExpand});
  ops.Add({.type = "Concat",
           .summary = "Joins its inputs along an axis",
           .inputs = {1, Arity::kAny},
           .attributes = {"axis"},
           .shape = ConcatShape,
           .labels = ConcatLabels,
           .cpu = PrepareConcat});
  ops.Add({.type = "Gather",
           .summary = "Picks entries along an axis by index",
           .inputs = {2},
           .attributes = {"axis"},
           .shape = GatherShape,
           .labels = GatherLabels,
           .gradient = GatherGradient,
           .cpu = PrepareGather});
  ops.Add({.type = "weft.RowIds",
           .summary = "Indices into a table as int64s that are not negative",
           .inputs = {2},
           .uses = {InputUse::kType},
           .shape = RowIdsShape,
           .labels = RowIdsLabels,
           .cpu = PrepareRowIds});
}

}  // namespace weft::operators
