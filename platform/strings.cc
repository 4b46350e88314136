#include "weft/platform/strings.h"

#include <array>
#include <charconv>

namespace weft {

std::string ToString(double value) {
  std::array<char, 32> digits{};
  char* end =
      std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr;
  return {digits.data(), end};
}

std::string ToString(std::span<const int64_t> values) {
  return StrCat('[', Join(values), ']');
}

std::string Escaped(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string result;
  for (char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f) {
      result += StrCat("\\x", kHex[byte / 16], kHex[byte % 16]);
    } else {
      result += c;
    }
  }
  return result;
}

std::string Quoted(std::string_view text) {
  return StrCat('\'', Escaped(text), '\'');
}

}  // namespace weft
