#include "weft/tests/support/testing.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>
#include <vector>

namespace weft {
namespace {

MATCHER_P2(Throws, code, substring,
           StrCat("throws code ", static_cast<int>(code), " with ",
                  Quoted(substring))) {
  try {
    arg();
  } catch (const Error& error) {
    *result_listener << "throws code " << static_cast<int>(error.code()) << ": "
                     << error.what();
    return error.code() == code &&
           std::string(error.what()).find(substring) != std::string::npos;
  }
  *result_listener << "does not throw";
  return false;
}

bool Near(double actual, double expected, double tolerance) {
  if (!std::isfinite(expected)) {
    return std::isnan(expected) ? std::isnan(actual) : actual == expected;
  }
  return std::abs(actual - expected) <=
         tolerance * std::max(1.0, std::abs(expected));
}

MATCHER_P2(IsNear, expected, tolerance,
           StrCat("is within ", tolerance, " of ",
                  ::testing::PrintToString(expected))) {
  if (arg.type() != expected.type() || arg.lod() != expected.lod())
    return false;
  const auto actual = arg.template ToVector<double>();
  const auto wanted = expected.template ToVector<double>();
  for (size_t i = 0; i < actual.size(); ++i) {
    if (!Near(actual[i], wanted[i], tolerance)) {
      *result_listener << StrCat("whose element ", i, " is ", actual[i],
                                 ", not ", wanted[i]);
      return false;
    }
  }
  return true;
}

}  // namespace

::testing::Matcher<std::function<void()>> ThrowsError(ErrorCode code,
                                                      std::string substring) {
  return Throws(code, std::move(substring));
}

::testing::Matcher<const Tensor&> TensorNear(Tensor expected,
                                             double tolerance) {
  return IsNear(std::move(expected), tolerance);
}

Tensor RandomTensor(TensorType type, uint64_t seed, double low, double high) {
  Tensor tensor(std::move(type));
  std::mt19937_64 random(seed);
  DispatchAll(tensor.dtype(), [&]<typename T>(T) {
    for (T& element : tensor.elements<T>()) {
      const double unit = static_cast<double>(random() >> 11) * 0x1p-53;
      const double value = low + unit * (high - low);
      element =
          static_cast<T>(IsFloat(tensor.dtype()) ? value : std::floor(value));
    }
  });
  return tensor;
}

void PrintTo(const Tensor& tensor, std::ostream* out) {
  constexpr size_t kShown = 12;
  std::vector<double> elements = tensor.ToVector<double>();
  const bool cut = elements.size() > kShown;
  if (cut) elements.resize(kShown);
  *out << StrCat(tensor.type(), " {", Join(elements), cut ? ", ...}" : "}");
  for (const std::vector<int64_t>& level : tensor.lod())
    *out << StrCat(" lod ", level);
  if (const SelectedRows* rows = tensor.selected_rows()) {
    *out << StrCat(" rows ", rows->rows, " of ", rows->height);
  }
}

}  // namespace weft
