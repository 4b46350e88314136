// Builds messages from mixed parts, at a fraction of what <format> or <sstream>
// would cost every file to compile.
//
// Thread-safe. Results own their text.

#ifndef WEFT_PLATFORM_STRINGS_H_
#define WEFT_PLATFORM_STRINGS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace weft {

// The shortest digits that read back as `value`.
std::string ToString(double value);

// "[2, 3]".
std::string ToString(std::span<const int64_t> values);

// `text` with its control characters spelled out, so that a name from a user's
// file cannot disturb the terminal that shows it.
std::string Escaped(std::string_view text);

// Escaped(), and in single quotes.
std::string Quoted(std::string_view text);

// Joins text, numbers and anything else that has a ToString().
template <typename... Parts>
std::string StrCat(const Parts&... parts) {
  std::string result;
  [[maybe_unused]] auto append = [&result]<typename T>(const T& part) {
    if constexpr (std::is_convertible_v<const T&, std::string_view> ||
                  std::is_same_v<T, char>) {
      result += part;
    } else if constexpr (std::is_integral_v<T>) {
      result += std::to_string(part);
    } else {
      result += ToString(part);
    }
  };
  (append(parts), ...);
  return result;
}

// The StrCat() of each item, with `separator` between them.
template <typename Range>
std::string Join(const Range& items, std::string_view separator = ", ") {
  std::string result;
  std::string_view before;
  for (const auto& item : items) {
    result += StrCat(before, item);
    before = separator;
  }
  return result;
}

}  // namespace weft

#endif  // WEFT_PLATFORM_STRINGS_H_
