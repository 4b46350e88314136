// A ragged or sparse tensor as several dense ones, which is how plans see it.
//
// The values come first. Then come a sparse tensor's row ids, or a ragged one's
// sequence lengths for each level, the last level first. Unlike offsets,
// lengths need no shifting when they are split or joined.

#ifndef WEFT_FRAMEWORK_CORE_PARTS_H_
#define WEFT_FRAMEWORK_CORE_PARTS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/framework/core/program.h"
#include "weft/framework/core/tensor.h"

namespace weft {

// What it takes, besides the parts, to put a tensor together again.
struct Form {
  int num_parts() const { return 1 + levels + (height ? 1 : 0); }

  bool operator==(const Form&) const = default;

  int levels = 0;
  std::optional<int64_t> height = {};
};

// "dense", "ragged with 2 levels" or "sparse with height 40".
std::string ToString(const Form& form);

Form FormOf(const Tensor& tensor);

std::vector<Tensor> ToParts(const Tensor& tensor);
Tensor FromParts(const Form& form, std::span<const Tensor> parts);

// Names for the parts of a feed: its own, then ones that `program` lacks.
std::vector<std::string> PartNames(const Program& program,
                                   const std::string& feed, const Form& form);

// The parts of all the feeds, by those names.
TensorMap ToParts(const Program& program, const TensorMap& feeds);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_PARTS_H_
