// An op's settings, by name. The getters throw kInvalidArgument for one of the
// wrong kind, and for a missing one that has no fallback.
//
// A plain value, whose copies share only the elements of tensors; any number of
// threads may read one that none is changing.

#ifndef WEFT_FRAMEWORK_CORE_ATTRIBUTES_H_
#define WEFT_FRAMEWORK_CORE_ATTRIBUTES_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "weft/framework/core/tensor.h"

namespace weft {

using Attribute =
    std::variant<int64_t, double, std::string, std::vector<int64_t>,
                 std::vector<double>, Tensor>;

class Attributes {
 public:
  using Map = std::map<std::string, Attribute, std::less<>>;

  Attributes() = default;
  Attributes(std::initializer_list<Map::value_type> entries);

  void Set(std::string name, Attribute value);
  bool Has(std::string_view name) const;
  const Map& entries() const { return entries_; }

  int64_t GetInt(std::string_view name,
                 std::optional<int64_t> fallback = {}) const;
  // Integers serve as floats too.
  double GetFloat(std::string_view name,
                  std::optional<double> fallback = {}) const;
  std::string GetString(std::string_view name,
                        std::optional<std::string> fallback = {}) const;
  std::vector<int64_t> GetInts(
      std::string_view name,
      std::optional<std::vector<int64_t>> fallback = {}) const;
  std::vector<double> GetFloats(
      std::string_view name,
      std::optional<std::vector<double>> fallback = {}) const;
  Tensor GetTensor(std::string_view name,
                   std::optional<Tensor> fallback = {}) const;

  // Floats are compared by their bits, as a Tensor's elements are.
  bool operator==(const Attributes& other) const;

 private:
  Map entries_;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_ATTRIBUTES_H_
