#include "weft/framework/core/attributes.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace weft {
namespace {

template <typename T>
const T* FindAs(const Attributes::Map& entries, std::string_view name) {
  const auto found = entries.find(name);
  return found == entries.end() ? nullptr : std::get_if<T>(&found->second);
}

template <typename T>
T Get(const Attributes::Map& entries, std::string_view name,
      std::optional<T> fallback, std::string_view kind) {
  if (const T* value = FindAs<T>(entries, name)) return *value;
  if (entries.contains(name)) {
    Fail(ErrorCode::kInvalidArgument, "attribute ", Quoted(name), " must be ",
         kind);
  }
  if (!fallback) {
    Fail(ErrorCode::kInvalidArgument, "attribute ", Quoted(name),
         " is missing");
  }
  return *std::move(fallback);
}

bool SameBits(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
}

bool SameEntry(const Attributes::Map::value_type& left,
               const Attributes::Map::value_type& right) {
  const Attribute& a = left.second;
  const Attribute& b = right.second;
  if (left.first != right.first || a.index() != b.index()) return false;
  if (const auto* number = std::get_if<double>(&a)) {
    return SameBits(*number, std::get<double>(b));
  }
  if (const auto* list = std::get_if<std::vector<double>>(&a)) {
    return std::ranges::equal(*list, std::get<std::vector<double>>(b),
                              SameBits);
  }
  return a == b;
}

}  // namespace

Attributes::Attributes(std::initializer_list<Map::value_type> entries)
    : entries_(entries) {}

void Attributes::Set(std::string name, Attribute value) {
  entries_.insert_or_assign(std::move(name), std::move(value));
}

bool Attributes::Has(std::string_view name) const {
  return entries_.contains(name);
}

bool Attributes::operator==(const Attributes& other) const {
  return std::ranges::equal(entries_, other.entries_, SameEntry);
}

int64_t Attributes::GetInt(std::string_view name,
                           std::optional<int64_t> fallback) const {
  return Get(entries_, name, fallback, "an integer");
}

double Attributes::GetFloat(std::string_view name,
                            std::optional<double> fallback) const {
  if (const auto* integer = FindAs<int64_t>(entries_, name)) {
    return static_cast<double>(*integer);
  }
  return Get(entries_, name, fallback, "a number");
}

std::string Attributes::GetString(std::string_view name,
                                  std::optional<std::string> fallback) const {
  return Get(entries_, name, std::move(fallback), "a string");
}

std::vector<int64_t> Attributes::GetInts(
    std::string_view name, std::optional<std::vector<int64_t>> fallback) const {
  return Get(entries_, name, std::move(fallback), "a list of integers");
}

std::vector<double> Attributes::GetFloats(
    std::string_view name, std::optional<std::vector<double>> fallback) const {
  if (const auto* integers = FindAs<std::vector<int64_t>>(entries_, name)) {
    return {integers->begin(), integers->end()};
  }
  return Get(entries_, name, std::move(fallback), "a list of numbers");
}

Tensor Attributes::GetTensor(std::string_view name,
                             std::optional<Tensor> fallback) const {
  return Get(entries_, name, std::move(fallback), "a tensor");
}

}  // namespace weft
