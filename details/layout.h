// What each device holds of a value.

#ifndef WEFT_DETAILS_LAYOUT_H_
#define WEFT_DETAILS_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weft/framework/core/tensor.h"

namespace weft::details {

struct Layout {
  enum class Kind {
    kReplicated,  // The whole value.
    kSplit,       // Its rows of the batch; maybe none.
    kPartial,     // One term of `reduction` over the devices.
    kOn,          // The whole value if it is `device`, and otherwise nothing.
  };

  static Layout Replicated() { return {}; }
  static Layout On(int device) { return {.kind = Kind::kOn, .device = device}; }
  static Layout Partial(Reduction reduction) {
    return {.kind = Kind::kPartial, .reduction = reduction};
  }

  // Divides an axis of `rows`; the first devices take the remainder.
  static Layout EvenSplit(int axis, int64_t rows, int num_devices);

  bool is(Kind other) const { return kind == other; }
  bool Involves(int rank) const { return !is(Kind::kOn) || rank == device; }

  // The shape that a device which is involved holds.
  Shape LocalShape(Shape whole, int rank) const;

  // This split, of a value that is reshaped. None if the batch would no longer
  // lie within one axis.
  std::optional<Layout> Reshaped(const Shape& from, const Shape& to) const;

  bool operator==(const Layout&) const = default;

  Kind kind = Kind::kReplicated;
  int device = 0;
  Reduction reduction = Reduction::kSum;

  // A reshape can fold the batch into a larger axis, so that the split axis is
  // [outer, batch, inner]. Device d has rows [bounds[d], bounds[d + 1]).
  int axis = 0;
  int64_t outer = 1;
  int64_t inner = 1;
  std::vector<int64_t> bounds = {};
};

// "replicated", "split(0)", "partial(sum)" or "on(2)".
std::string ToString(const Layout& layout);

// A split value in flat order, where it is [outer, batch, inner] as a whole.
struct FlatSplit {
  FlatSplit(const Layout& split, const Shape& whole);

  int64_t outer;
  int64_t inner;
};

// Where a device's part lies within the bytes of the whole value: `count` runs
// of `bytes`, which are `stride` apart.
struct Region {
  Region(const TensorType& whole, const Layout& layout, int rank);

  // Packs the part together, by calls of copy(to, from, bytes).
  template <typename Copy>
  void Extract(void* part, const void* whole, const Copy& copy) const {
    for (size_t i = 0; bytes > 0 && i < count; ++i) {
      copy(static_cast<std::byte*>(part) + i * bytes,
           static_cast<const std::byte*>(whole) + offset + i * stride, bytes);
    }
  }

  // The same, in host memory.
  void Extract(void* part, const void* whole) const;

  size_t count = 1;
  size_t bytes = 0;
  size_t offset = 0;
  size_t stride = 0;
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_LAYOUT_H_
