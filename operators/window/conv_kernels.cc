// oneDNN is fast only in memory formats of its own choosing, so operands are
// reordered on their way in and out. The batch goes through in tiles of a few
// images, so that the reordered copies never leave the cache.

#include "weft/operators/window/conv_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string_view>
#include <type_traits>

#include "weft/operators/common/kernels.h"
#include "weft/operators/common/onednn.h"
#include "weft/operators/common/vector_math.h"
#include "weft/operators/window/geometry.h"

namespace weft::operators {
namespace {

using Format = dnnl::memory::desc;

// The elements of x and y in one thread's share of a tile. With their copies
// they take 512 KiB, which a second-level cache holds.
constexpr double kTileElements = 65536;

// Every tile reads all the weights, or adds to all their gradients, so it is
// at least this many times their size.
constexpr double kTileToWeights = 4;

Format Plain(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return {shape, dnnl::memory::data_type::f32, strides};
}

Format Any(const Shape& shape) {
  return {shape, dnnl::memory::data_type::f32, dnnl::memory::format_tag::any};
}

Format ChannelsLast(const Shape& shape) {
  using Tag = dnnl::memory::format_tag;
  constexpr std::array kTags = {Tag::nwc, Tag::nhwc, Tag::ndhwc};
  return {shape, dnnl::memory::data_type::f32, kTags[shape.size() - 3]};
}

// The divisor of `batch` that is nearest to `ideal` in ratio. Equal tiles can
// share one primitive.
int64_t NearestDivisor(int64_t batch, double ideal) {
  const auto distance = [ideal](int64_t divisor) {
    return std::abs(std::log(static_cast<double>(divisor) / ideal));
  };
  int64_t best = 1;
  for (int64_t low = 1; low * low <= batch; ++low) {
    if (batch % low != 0) continue;
    for (const int64_t divisor : {low, batch / low}) {
      if (distance(divisor) < distance(best)) best = divisor;
    }
  }
  return best;
}

// The convolution of one tile, in oneDNN's terms.
struct Tile {
  Tile(const PrepareContext& context, const Shape& all_x, const Shape& all_w)
      : geometry(context.signature.attributes, all_x,
                 {all_w.begin() + 2, all_w.end()}),
        x(all_x),
        w(all_w),
        y(geometry.OutputShape(1, all_w[0])),
        bias(Plain({all_w[0]})),
        gaps(geometry.dilations) {
    x[0] = 1;
    const double ideal =
        std::max(kTileElements * context.threads,
                 kTileToWeights * static_cast<double>(NumElements(w))) /
        static_cast<double>(NumElements(x) + NumElements(y));
    // oneDNN's threads work best on images of their own.
    x[0] = y[0] =
        NearestDivisor(all_x[0], std::max<double>(ideal, context.threads));
    count = all_x[0] / x[0];

    const int64_t groups = context.signature.attributes.GetInt("group", 1);
    if (groups > 1) {
      w[0] /= groups;
      w.insert(w.begin(), groups);
    }
    for (int64_t& gap : gaps) --gap;
  }

  auto Forward(const OneDnn& onednn, bool biased) const {
    return Fastest([&](const Format& source, const Format& result) {
      return dnnl::convolution_forward::primitive_desc(
          onednn.engine(), dnnl::prop_kind::forward_training,
          dnnl::algorithm::convolution_direct, source, Any(w),
          biased ? bias : Format(), result, geometry.strides, gaps,
          geometry.pads_before, geometry.pads_after, onednn.attributes());
    });
  }

  auto BackwardData(const OneDnn& onednn) const {
    return Fastest([&](const Format& source, const Format& result) {
      return dnnl::convolution_backward_data::primitive_desc(
          onednn.engine(), dnnl::algorithm::convolution_direct, source, Any(w),
          result, geometry.strides, gaps, geometry.pads_before,
          geometry.pads_after, Forward(onednn, false), onednn.attributes());
    });
  }

  auto BackwardWeights(const OneDnn& onednn, bool biased) const {
    return Fastest([&](const Format& source, const Format& result) {
      return dnnl::convolution_backward_weights::primitive_desc(
          onednn.engine(), dnnl::algorithm::convolution_direct, source, Any(w),
          biased ? bias : Format(), result, geometry.strides, gaps,
          geometry.pads_before, geometry.pads_after, Forward(onednn, biased),
          onednn.attributes());
    });
  }

  // Left to choose, oneDNN falls back on its slow reference code for some
  // groups and paddings that it has fast code for when channels come last.
  template <typename Describe>
  std::invoke_result_t<Describe, Format, Format> Fastest(
      const Describe& describe) const {
    const auto chosen = describe(Any(x), Any(y));
    return std::string_view(chosen.impl_info_str()).starts_with("ref")
               ? describe(ChannelsLast(x), ChannelsLast(y))
               : chosen;
  }

  Geometry geometry;
  Shape x;
  Shape w;
  Shape y;
  Format bias;
  Shape gaps;         // oneDNN's dilations start from 0.
  int64_t count = 0;  // Of tiles in the batch.
};

float* Scratch(const KernelContext& run, size_t offset) {
  return reinterpret_cast<float*>(static_cast<std::byte*>(run.scratch) +
                                  offset);
}

// One of a kernel's inputs or outputs, a tile at a time, in the format that a
// primitive chose. It has a copy in scratch memory unless that is the plain
// one.
class Staged {
 public:
  static Staged Input(OneDnn& onednn, int index, const Format& chosen) {
    return {onednn, index, Plain(chosen.get_dims()), chosen, chosen};
  }
  static Staged Output(OneDnn& onednn, int index, const Format& chosen) {
    return {onednn, index, chosen, Plain(chosen.get_dims()), chosen};
  }

  // Returns an input's tile.
  const float* Load(const KernelContext& run, int64_t tile = 0) const {
    const float* plain = run.input<float>(index_) + tile * elements_;
    if (!reorder_) return plain;
    onednn_->Run(run, *reorder_, {plain, Scratch(run, offset_)});
    return Scratch(run, offset_);
  }

  // Returns where to write an output's tile, before Store().
  float* Target(const KernelContext& run, int64_t tile = 0) const {
    return reorder_ ? Scratch(run, offset_)
                    : run.output<float>(index_) + tile * elements_;
  }

  void Store(const KernelContext& run, int64_t tile = 0) const {
    if (!reorder_) return;
    onednn_->Run(
        run, *reorder_,
        {Scratch(run, offset_), run.output<float>(index_) + tile * elements_});
  }

 private:
  Staged(OneDnn& onednn, int index, const Format& from, const Format& to,
         const Format& chosen)
      : onednn_(&onednn),
        index_(index),
        elements_(NumElements(chosen.get_dims())) {
    if (from == to) return;
    offset_ = onednn.Reserve(chosen.get_size());
    reorder_ = onednn.Add(
        dnnl::reorder::primitive_desc(onednn.engine(), from, onednn.engine(),
                                      to, onednn.attributes()),
        {DNNL_ARG_FROM, DNNL_ARG_TO});
  }

  OneDnn* onednn_;
  int index_;
  int64_t elements_;
  std::optional<OneDnn::Step> reorder_;
  size_t offset_ = 0;
};

Kernel Forward(OneDnn& onednn, const Tile& tile, bool biased) {
  const auto description = tile.Forward(onednn, biased);
  const OneDnn::Step step =
      onednn.Add(description,
                 {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST});
  const Staged x = Staged::Input(onednn, 0, description.src_desc());
  const Staged w = Staged::Input(onednn, 1, description.weights_desc());
  const Staged y = Staged::Output(onednn, 0, description.dst_desc());
  return [=, &onednn, tiles = tile.count](const KernelContext& run) {
    const float* weights = w.Load(run);
    const float* bias = biased ? run.input<float>(2) : nullptr;
    for (int64_t i = 0; i < tiles; ++i) {
      onednn.Run(run, step, {x.Load(run, i), weights, bias, y.Target(run, i)});
      y.Store(run, i);
    }
  };
}

Kernel BackwardData(OneDnn& onednn, const Tile& tile) {
  const auto description = tile.BackwardData(onednn);
  const OneDnn::Step step = onednn.Add(
      description, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC});
  const Staged dy = Staged::Input(onednn, 0, description.diff_dst_desc());
  const Staged w = Staged::Input(onednn, 1, description.weights_desc());
  const Staged dx = Staged::Output(onednn, 0, description.diff_src_desc());
  return [=, &onednn, tiles = tile.count](const KernelContext& run) {
    const float* weights = w.Load(run);
    for (int64_t i = 0; i < tiles; ++i) {
      onednn.Run(run, step, {dy.Load(run, i), weights, dx.Target(run, i)});
      dx.Store(run, i);
    }
  };
}

// The first tile writes the gradients; each later one's terms are added to
// them, still in oneDNN's format.
Kernel BackwardWeights(OneDnn& onednn, const Tile& tile, bool biased) {
  const auto description = tile.BackwardWeights(onednn, biased);
  const OneDnn::Step step =
      onednn.Add(description, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST,
                               DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS});
  const Staged x = Staged::Input(onednn, 0, description.src_desc());
  const Staged dy = Staged::Input(onednn, 1, description.diff_dst_desc());
  const Staged dw = Staged::Output(onednn, 0, description.diff_weights_desc());
  const auto dw_size = static_cast<int64_t>(
      description.diff_weights_desc().get_size() / sizeof(float));
  const int64_t db_size = biased ? tile.y[1] : 0;
  const size_t terms =
      onednn.Reserve(tile.count > 1 ? (dw_size + db_size) * sizeof(float) : 0);
  return [=, &onednn, tiles = tile.count](const KernelContext& run) {
    float* db = biased ? run.output<float>(1) : nullptr;
    onednn.Run(run, step, {x.Load(run), dy.Load(run), dw.Target(run), db});
    for (int64_t i = 1; i < tiles; ++i) {
      float* dw_term = Scratch(run, terms);
      float* db_term = dw_term + dw_size;
      onednn.Run(run, step,
                 {x.Load(run, i), dy.Load(run, i), dw_term, db_term});
      AddTo(dw_term, dw_size, dw.Target(run));
      AddTo(db_term, db_size, db);
    }
    dw.Store(run);
  };
}

}  // namespace

Kernel PrepareConv(PrepareContext& context) {
  return OneDnn::Prepare(context, [&](OneDnn& onednn) {
    const Tile tile(context, context.inputs[0].shape, context.inputs[1].shape);
    return Forward(onednn, tile, context.inputs.size() > 2);
  });
}

Kernel PrepareConvGradInput(PrepareContext& context) {
  return OneDnn::Prepare(context, [&](OneDnn& onednn) {
    const Tile tile(context, context.outputs[0].shape, context.inputs[1].shape);
    return BackwardData(onednn, tile);
  });
}

Kernel PrepareConvGradWeights(PrepareContext& context) {
  if (context.inputs[0].size() == 0) return PrepareZeros(context);
  return OneDnn::Prepare(context, [&](OneDnn& onednn) {
    const Tile tile(context, context.inputs[0].shape, context.outputs[0].shape);
    return BackwardWeights(onednn, tile, context.outputs.size() > 1);
  });
}

}  // namespace weft::operators
