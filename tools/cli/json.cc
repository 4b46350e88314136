#include "weft/tools/cli/json.h"

#include <cmath>

#include "nlohmann/json.hpp"
#include "weft/platform/strings.h"
#include "weft/tools/cli/console.h"

namespace weft::cli {
namespace {

// Keys may be added without changing it.
constexpr int kVersion = 1;

}  // namespace

Json::Json(double value)
    : text_(std::isfinite(value) ? ToString(value) : "null") {}

Json::Json(const std::string& value)
    : text_(nlohmann::json(value).dump(
          /*indent=*/-1, /*indent_char=*/' ', /*ensure_ascii=*/true,
          nlohmann::json::error_handler_t::replace)) {}

Json Json::Object(const Members& members) {
  std::vector<std::string> texts;
  texts.reserve(members.size());
  for (const auto& [key, value] : members) {
    texts.push_back(StrCat(Json(key).text_, ": ", value.text_));
  }
  Json object;
  object.text_ = StrCat('{', Join(texts), '}');
  return object;
}

Json Json::Array(const std::vector<Json>& items) {
  std::vector<std::string_view> texts;
  texts.reserve(items.size());
  for (const Json& item : items) texts.emplace_back(item.text_);
  Json array;
  array.text_ = StrCat('[', Join(texts), ']');
  return array;
}

void PrintJson(Json::Members members) {
  members.emplace(members.begin(), "version", kVersion);
  Print(Json::Object(members).text() + '\n');
}

std::string ValidUtf8(const std::string& text) {
  return nlohmann::json::parse(Json(text).text()).get<std::string>();
}

}  // namespace weft::cli
