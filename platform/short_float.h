// The two 16-bit floats. They are for storage: ops compute in float32.
//
// Plain values, with the thread safety of a float.

#ifndef WEFT_PLATFORM_SHORT_FLOAT_H_
#define WEFT_PLATFORM_SHORT_FLOAT_H_

#include <bit>
#include <cstdint>
#include <type_traits>

namespace weft {

// A sign, `kExponentBits`, and a fraction in what is left of 16 bits.
template <int kExponentBits>
class ShortFloat {
 public:
  ShortFloat() = default;

  // Rounds to nearest, ties to even. What is too large becomes infinite.
  template <typename T>
    requires std::is_convertible_v<T, double>
  constexpr explicit ShortFloat(T value)
      : bits_(Round(static_cast<double>(value))) {}

  // NOLINTNEXTLINE(google-explicit-constructor): it loses nothing.
  constexpr operator float() const {
    const uint32_t sign = static_cast<uint32_t>(bits_ & kSign) << 16;
    const uint32_t shifted = static_cast<uint32_t>(bits_ & ~kSign)
                             << (23 - kFractionBits);
    if ((bits_ & kInfinity) == kInfinity) {
      return std::bit_cast<float>(sign | 0x7f80'0000 | shifted);
    }
    // Read as a float, `shifted` is off by the difference between the biases.
    constexpr auto kScale = std::bit_cast<float>(uint32_t{254 - kBias} << 23);
    return std::bit_cast<float>(sign | shifted) * kScale;
  }

 private:
  static constexpr int kFractionBits = 15 - kExponentBits;
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr uint16_t kSign = 0x8000;
  static constexpr uint16_t kInfinity = kSign - (1 << kFractionBits);

  static constexpr uint16_t Round(double value) {
    const auto bits = std::bit_cast<uint64_t>(value);
    const auto sign = static_cast<uint16_t>(bits >> 48 & kSign);
    const int exponent = static_cast<int>(bits >> 52 & 0x7ff) - 1023;
    const uint64_t fraction = bits & ((uint64_t{1} << 52) - 1);
    if (exponent == 1024 && fraction != 0) {
      return sign | kInfinity | 1 << (kFractionBits - 1);  // NaN.
    }
    if (exponent > kBias) return sign | kInfinity;

    // Below the least normal exponent, the fraction loses further bits.
    const int kept_exponent = exponent > -kBias ? exponent : 1 - kBias;
    const int dropped = 52 - kFractionBits + kept_exponent - exponent;
    if (dropped > 53) return sign;
    const uint64_t digits = fraction | uint64_t{1} << 52;
    const uint64_t odd = digits >> dropped & 1;
    const uint64_t rounded =
        (digits + (uint64_t{1} << (dropped - 1)) - 1 + odd) >> dropped;
    // The leading digit, and any carry, add to the exponent.
    const int below = (kept_exponent + kBias - 1) << kFractionBits;
    return sign | static_cast<uint16_t>(below + rounded);
  }

  uint16_t bits_;
};

using Float16 = ShortFloat<5>;
using Bfloat16 = ShortFloat<8>;

template <typename T>
inline constexpr bool kIsShortFloat =
    std::is_same_v<T, Float16> || std::is_same_v<T, Bfloat16>;

}  // namespace weft

#endif  // WEFT_PLATFORM_SHORT_FLOAT_H_
