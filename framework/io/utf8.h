// UTF-8, as far as the text format needs it.

#ifndef WEFT_FRAMEWORK_IO_UTF8_H_
#define WEFT_FRAMEWORK_IO_UTF8_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weft::io {

struct Character {
  uint32_t code = 0;
  size_t length = 0;  // In bytes.
};

// The one that `text`, which is not empty, starts with. Its length is 0 if it
// is ill-formed or a control character.
inline Character FirstPrintable(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, lead >= 0x20 && lead != 0x7f ? 1U : 0U};
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > std::min<size_t>(4, text.size())) return {};

  uint32_t code = lead & (0x7fU >> length);
  for (const char c : text.substr(1, length - 1)) {
    const auto byte = static_cast<uint8_t>(c);
    if (std::countl_one(byte) != 1) return {};
    code = code << 6U | (byte & 0x3fU);
  }
  constexpr std::array<uint32_t, 3> kLeast = {0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kLeast[length - 2] || code > 0x10ffff || surrogate) return {};
  return {code, length};
}

}  // namespace weft::io

#endif  // WEFT_FRAMEWORK_IO_UTF8_H_
