// What the rules of many ops have in common. The checks throw kInvalidArgument
// for what ONNX forbids, and kUnsupported for what weft lacks.

#ifndef WEFT_OPERATORS_COMMON_RULES_H_
#define WEFT_OPERATORS_COMMON_RULES_H_

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "weft/framework/core/rewriter.h"
#include "weft/framework/core/signature.h"

namespace weft::operators {

using Types = std::vector<TensorType>;
using Values = std::vector<Value>;

// Sets of types that ops serve.
inline constexpr std::array kFloats = {DataType::kFloat32, DataType::kFloat64};
inline constexpr std::array kNumbers = {DataType::kFloat32, DataType::kFloat64,
                                        DataType::kInt32, DataType::kInt64};

template <typename Visitor>
auto DispatchFloats(DataType dtype, const Visitor& visit) {
  return Dispatch<float, double>(dtype, visit);
}
template <typename Visitor>
auto DispatchNumbers(DataType dtype, const Visitor& visit) {
  return Dispatch<float, double, int32_t, int64_t>(dtype, visit);
}

void CheckSupported(DataType dtype, std::span<const DataType> supported);
void CheckSameDataType(std::span<const TensorType> inputs);

// `name` is what the message calls the input.
void CheckType(std::string_view name, const TensorType& actual,
               const TensorType& expected);

// An attribute that is 0 or 1.
bool GetFlag(const Attributes& attributes, std::string_view name,
             bool fallback = false);

// The elements of a kConstant input that is a list of integers.
std::vector<int64_t> ConstantInts(const Signature& signature, int input,
                                  std::string_view name);

// Counts a negative axis from the end.
int ResolveAxis(int64_t axis, int rank);

// For each of `rank` axes, whether `axes` names it; it may do so only once.
std::vector<bool> ResolveAxes(std::span<const int64_t> axes, int rank);

// 0 to rank - 1: a label for each axis.
std::vector<int> EachAxis(int rank);

// Every axis of `value`, as a constant.
Value AllAxes(Rewriter& rewriter, Value value);

// `value` converted to `dtype`.
Value CastTo(Rewriter& rewriter, Value value, DataType dtype);

// The gradient of `input`, from that of what it was broadcast to.
Value Unbroadcast(Rewriter& rewriter, Value gradient, Value input);

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_COMMON_RULES_H_
