#include "weft/details/layout.h"

#include <algorithm>
#include <cstring>
#include <span>

namespace weft::details {
namespace {

int64_t ElementsBefore(const Shape& shape, int axis) {
  return NumElements(std::span(shape).first(axis));
}

int64_t ElementsAfter(const Shape& shape, int axis) {
  return NumElements(std::span(shape).subspan(axis + 1));
}

}  // namespace

Layout Layout::EvenSplit(int axis, int64_t rows, int num_devices) {
  Layout layout{.kind = Kind::kSplit, .axis = axis};
  for (int64_t d = 0; d <= num_devices; ++d) {
    layout.bounds.push_back(d * (rows / num_devices) +
                            std::min(d, rows % num_devices));
  }
  return layout;
}

Shape Layout::LocalShape(Shape whole, int rank) const {
  if (is(Kind::kSplit)) {
    whole[axis] = outer * (bounds[rank + 1] - bounds[rank]) * inner;
  }
  return whole;
}

std::optional<Layout> Layout::Reshaped(const Shape& from,
                                       const Shape& to) const {
  if (from == to) return *this;
  if (NumElements(to) == 0) return std::nullopt;
  const FlatSplit flat(*this, from);
  for (int candidate = 0; candidate < std::ssize(to); ++candidate) {
    const int64_t before = ElementsBefore(to, candidate);
    const int64_t after = ElementsAfter(to, candidate);
    if (flat.outer % before == 0 && flat.inner % after == 0) {
      return Layout{.kind = Kind::kSplit,
                    .axis = candidate,
                    .outer = flat.outer / before,
                    .inner = flat.inner / after,
                    .bounds = bounds};
    }
  }
  return std::nullopt;
}

std::string ToString(const Layout& layout) {
  using enum Layout::Kind;
  if (layout.is(kReplicated)) return "replicated";
  if (layout.is(kOn)) return StrCat("on(", layout.device, ')');
  if (layout.is(kPartial)) return StrCat("partial(", layout.reduction, ')');
  if (layout.outer * layout.inner == 1) {
    return StrCat("split(", layout.axis, ')');
  }
  return StrCat("split(", layout.axis, " as ", layout.outer, "*batch*",
                layout.inner, ')');
}

FlatSplit::FlatSplit(const Layout& split, const Shape& whole)
    : outer(ElementsBefore(whole, split.axis) * split.outer),
      inner(ElementsAfter(whole, split.axis) * split.inner) {}

Region::Region(const TensorType& whole, const Layout& layout, int rank) {
  if (!layout.is(Layout::Kind::kSplit)) {
    bytes = whole.bytes();
    return;
  }
  const FlatSplit flat(layout, whole.shape);
  const size_t row_bytes = flat.inner * SizeOf(whole.dtype);
  count = flat.outer;
  bytes = (layout.bounds[rank + 1] - layout.bounds[rank]) * row_bytes;
  offset = layout.bounds[rank] * row_bytes;
  stride = layout.bounds.back() * row_bytes;
}

void Region::Extract(void* part, const void* whole) const {
  Extract(part, whole, [](void* to, const void* from, size_t size) {
    std::memcpy(to, from, size);
  });
}

}  // namespace weft::details
