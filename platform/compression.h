// Ways to send fewer bytes of a gradient between processes, at the price of
// another answer.
//
// A plain value. The functions are thread-safe.

#ifndef WEFT_PLATFORM_COMPRESSION_H_
#define WEFT_PLATFORM_COMPRESSION_H_

#include <string>
#include <string_view>

namespace weft {

struct Compression {
  enum class Kind {
    kNone,
    kFloat16,
    kBFloat16,
    // Only the elements of largest magnitude. Each process keeps the rest in a
    // persistent, its residual, and adds it to its next gradient.
    kTopK,
  };

  Kind kind = Kind::kNone;

  // For kTopK, the share of each gradient's elements that is sent.
  double fraction = 0.01;
};

// A residual's name is this, and then its parameter's.
inline constexpr std::string_view kResidualPrefix = "weft.residual/";

// "none", "float16", "bfloat16" or "topk:0.01".
std::string ToString(const Compression& compression);

// Takes those, and "topk" alone. Throws kInvalidArgument.
Compression ParseCompression(std::string_view text);

// Throws kInvalidArgument for a fraction that is not in (0, 1].
void CheckCompression(const Compression& compression);

}  // namespace weft

#endif  // WEFT_PLATFORM_COMPRESSION_H_
