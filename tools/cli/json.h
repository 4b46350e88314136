// Writes JSON, on one line. Any text gives valid JSON: bytes that are not UTF-8
// become U+FFFD, and numbers that are not finite become null.
//
//   Json::Object({{"step", 1}, {"ops", Json::List(names)}}).text()

#ifndef WEFT_TOOLS_CLI_JSON_H_
#define WEFT_TOOLS_CLI_JSON_H_

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft::cli {

class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  Json() = default;  // null

  // NOLINTBEGIN(google-explicit-constructor): so that values read as literals.
  Json(bool value) : text_(value ? "true" : "false") {}
  Json(std::integral auto value) : text_(std::to_string(value)) {}
  Json(double value);
  Json(const std::string& value);
  Json(const char* value) : Json(std::string(value)) {}
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  // NOLINTEND(google-explicit-constructor)

  static Json Object(const Members& members);

  template <typename T>
  static Json List(const std::vector<T>& items) {
    return Array(std::vector<Json>(items.begin(), items.end()));
  }

  const std::string& text() const { return text_; }

 private:
  static Json Array(const std::vector<Json>& items);

  std::string text_ = "null";
};

// Prints the object that is a command's result, with the version of its keys.
void PrintJson(Json::Members members);

// `text`, with U+FFFD for the bytes that are not UTF-8.
std::string ValidUtf8(const std::string& text);

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_JSON_H_
