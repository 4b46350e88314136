// The types of tensor elements, and the ways to combine them across devices.
//
// Plain values. The functions are thread-safe.

#ifndef WEFT_PLATFORM_DATA_TYPE_H_
#define WEFT_PLATFORM_DATA_TYPE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "weft/platform/error.h"
#include "weft/platform/short_float.h"

namespace weft {

// Values are ONNX's TensorProto.DataType, which is what Cast's `to` holds.
enum class DataType {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kBfloat16 = 16,
};

enum class Reduction { kSum, kMin, kMax };

size_t SizeOf(DataType dtype);
bool IsFloat(DataType dtype);

// The type that ops compute in: float32 for 16-bit floats, int32 for 8-bit
// integers, and otherwise `dtype` itself.
DataType Widened(DataType dtype);

// "float32", "int64", "bool" and so on, as in NumPy.
std::string ToString(DataType dtype);
std::optional<DataType> ParseDataType(std::string_view name);
std::optional<DataType> DataTypeFromOnnx(int64_t code);

// "sum", "min" or "max".
std::string ToString(Reduction reduction);

template <typename T>
consteval DataType DataTypeOf() {
  if (std::is_same_v<T, float>) return DataType::kFloat32;
  if (std::is_same_v<T, double>) return DataType::kFloat64;
  if (std::is_same_v<T, Float16>) return DataType::kFloat16;
  if (std::is_same_v<T, Bfloat16>) return DataType::kBfloat16;
  if (std::is_same_v<T, int64_t>) return DataType::kInt64;
  if (std::is_same_v<T, int32_t>) return DataType::kInt32;
  if (std::is_same_v<T, int8_t>) return DataType::kInt8;
  if (std::is_same_v<T, uint8_t>) return DataType::kUint8;
  if (std::is_same_v<T, bool>) return DataType::kBool;
  throw "not the type of a tensor's elements";
}

// Returns visit(T{}) for the T among the listed types that `dtype` stands for,
// and throws kUnsupported if there is none.
template <typename T, typename... Others, typename Visitor>
auto Dispatch(DataType dtype, const Visitor& visit) {
  if (dtype == DataTypeOf<T>()) return visit(T{});
  if constexpr (sizeof...(Others) > 0) {
    return Dispatch<Others...>(dtype, visit);
  } else {
    Fail(ErrorCode::kUnsupported, "type ", dtype, " is not supported");
  }
}

template <typename Visitor>
auto DispatchAll(DataType dtype, const Visitor& visit) {
  return Dispatch<float, double, int64_t, int32_t, int8_t, uint8_t, bool,
                  Float16, Bfloat16>(dtype, visit);
}

// For code that only moves elements: visits the unsigned type of their size.
template <typename Visitor>
auto DispatchBits(DataType dtype, const Visitor& visit) {
  const size_t size = SizeOf(dtype);
  if (size == 8) return visit(uint64_t{});
  if (size == 4) return visit(uint32_t{});
  return size == 2 ? visit(uint16_t{}) : visit(uint8_t{});
}

}  // namespace weft

#endif  // WEFT_PLATFORM_DATA_TYPE_H_
