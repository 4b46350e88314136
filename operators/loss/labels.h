// How the loss kernels of every device treat class labels.

#ifndef WEFT_OPERATORS_LOSS_LABELS_H_
#define WEFT_OPERATORS_LOSS_LABELS_H_

#include <cstdint>
#include <optional>

#include "weft/framework/core/attributes.h"
#include "weft/platform/error.h"

namespace weft::operators {

inline std::optional<int64_t> IgnoreIndex(const Attributes& attributes) {
  if (!attributes.Has("ignore_index")) return std::nullopt;
  return attributes.GetInt("ignore_index");
}

[[noreturn]] inline void FailLabel(int64_t label, int64_t classes) {
  Fail(ErrorCode::kInvalidArgument, "label ", label, " is out of range for ",
       classes, " classes");
}

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_LOSS_LABELS_H_
