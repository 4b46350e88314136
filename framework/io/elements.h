// Turns the packed elements of any file format into a Tensor.

#ifndef WEFT_FRAMEWORK_IO_ELEMENTS_H_
#define WEFT_FRAMEWORK_IO_ELEMENTS_H_

#include <bit>
#include <string_view>

#include "weft/framework/core/tensor.h"

namespace weft::io {

static_assert(std::endian::native == std::endian::little,
              "the writers copy elements as they are");

// The types that files hold, which are more than tensors do.
enum class StoredType {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
};

StoredType StoredTypeOf(DataType dtype);

// Widens types that tensors lack, and makes every true bool a 1. Throws
// kInvalidArgument, before it allocates, unless `bytes` is exactly the size
// that `shape` calls for, and kUnsupported for a uint64 beyond int64.
Tensor DecodeElements(StoredType type, const Shape& shape,
                      std::string_view bytes,
                      std::endian order = std::endian::little);

// A tensor's elements as the little-endian formats store them.
std::string_view BytesOf(const Tensor& tensor);

}  // namespace weft::io

#endif  // WEFT_FRAMEWORK_IO_ELEMENTS_H_
