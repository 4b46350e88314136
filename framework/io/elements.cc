#include "weft/framework/io/elements.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "weft/platform/error.h"

namespace weft::io {
namespace {

float FromFloat16(uint16_t bits) {
  const uint32_t exponent = (bits >> 10U) & 0x1fU;
  const uint32_t fraction = bits & 0x3ffU;
  // A subnormal float16 is a normal float32. Exponents are biased by 15 and by
  // 127, and all ones means infinity or NaN in both.
  const uint32_t magnitude =
      exponent == 0
          ? std::bit_cast<uint32_t>(static_cast<float>(fraction) * 0x1p-24F)
          : (exponent == 0x1f ? 0xff : exponent + 127 - 15) << 23U | fraction
                                                                         << 13U;
  return std::bit_cast<float>((bits & 0x8000U) << 16U | magnitude);
}

float FromBfloat16(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16U);
}

int64_t FromUint64(uint64_t value) {
  if (!std::in_range<int64_t>(value)) {
    Fail(ErrorCode::kUnsupported, "the uint64 value ", value,
         " does not fit in int64");
  }
  return static_cast<int64_t>(value);
}

template <typename To>
constexpr auto kCast = [](auto value) { return static_cast<To>(value); };

struct Packed {
  const Shape& shape;
  std::string_view bytes;
  std::endian order;
};

// Reads each element as a From, and keeps what `convert` makes of it.
template <typename From, typename Convert>
Tensor Decode(const Packed& packed, Convert convert) {
  using To = decltype(convert(From{}));
  const size_t count = NumElements(packed.shape);
  const size_t size = packed.bytes.size();
  if (size % sizeof(From) != 0 || size / sizeof(From) != count) {
    Fail(ErrorCode::kInvalidArgument,
         size / sizeof(From) < count ? "truncated: " : "", "shape ",
         packed.shape, " calls for ", count, " elements of size ", sizeof(From),
         ", but there are ", size, " bytes");
  }

  Tensor tensor({DataTypeOf<To>(), packed.shape});
  const bool swap = packed.order != std::endian::native;
  const char* next = packed.bytes.data();
  for (To& element : tensor.elements<To>()) {
    std::array<char, sizeof(From)> raw{};
    std::memcpy(raw.data(), next, sizeof(From));
    if (swap) std::ranges::reverse(raw);
    element = convert(std::bit_cast<From>(raw));
    next += sizeof(From);
  }
  return tensor;
}

}  // namespace

StoredType StoredTypeOf(DataType dtype) {
  switch (dtype) {
    case DataType::kBool:
      return StoredType::kBool;
    case DataType::kInt8:
      return StoredType::kInt8;
    case DataType::kInt32:
      return StoredType::kInt32;
    case DataType::kInt64:
      return StoredType::kInt64;
    case DataType::kUint8:
      return StoredType::kUint8;
    case DataType::kFloat32:
      return StoredType::kFloat32;
    case DataType::kFloat64:
      return StoredType::kFloat64;
  }
  Fail(ErrorCode::kInvalidArgument, "not a data type");
}

Tensor DecodeElements(StoredType type, const Shape& shape,
                      std::string_view bytes, std::endian order) {
  const Packed packed{shape, bytes, order};
  switch (type) {
    case StoredType::kBool:
      return Decode<uint8_t>(packed, kCast<bool>);
    case StoredType::kInt8:
      return Decode<int8_t>(packed, kCast<int8_t>);
    case StoredType::kInt16:
      return Decode<int16_t>(packed, kCast<int32_t>);
    case StoredType::kInt32:
      return Decode<int32_t>(packed, kCast<int32_t>);
    case StoredType::kInt64:
      return Decode<int64_t>(packed, kCast<int64_t>);
    case StoredType::kUint8:
      return Decode<uint8_t>(packed, kCast<uint8_t>);
    case StoredType::kUint16:
      return Decode<uint16_t>(packed, kCast<int32_t>);
    case StoredType::kUint32:
      return Decode<uint32_t>(packed, kCast<int64_t>);
    case StoredType::kUint64:
      return Decode<uint64_t>(packed, FromUint64);
    case StoredType::kFloat16:
      return Decode<uint16_t>(packed, FromFloat16);
    case StoredType::kBfloat16:
      return Decode<uint16_t>(packed, FromBfloat16);
    case StoredType::kFloat32:
      return Decode<float>(packed, kCast<float>);
    case StoredType::kFloat64:
      return Decode<double>(packed, kCast<double>);
  }
  Fail(ErrorCode::kInvalidArgument, "not a stored type");
}

std::string_view BytesOf(const Tensor& tensor) {
  if (tensor.bytes() == 0) return "";
  return {static_cast<const char*>(tensor.data()), tensor.bytes()};
}

}  // namespace weft::io
