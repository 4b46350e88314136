// A dense, row-major array in host memory.
//
// A Tensor is a handle: copies share their elements, and Clone() separates
// them. weft never writes to a tensor that it is given, and never keeps hold of
// one that it returns.

#ifndef WEFT_FRAMEWORK_CORE_TENSOR_H_
#define WEFT_FRAMEWORK_CORE_TENSOR_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "weft/platform/data_type.h"

namespace weft {

using Shape = std::vector<int64_t>;

// The product of `sizes`. Throws kInvalidArgument if one is negative, or if no
// memory could hold that many elements.
int64_t NumElements(std::span<const int64_t> sizes);

struct TensorType {
  DataType dtype = DataType::kFloat32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return NumElements(shape); }
  size_t bytes() const { return size() * SizeOf(dtype); }

  bool operator==(const TensorType&) const = default;
};

// "float32[2, 3]".
std::string ToString(const TensorType& type);

class Tensor {
 public:
  // A float32[0].
  Tensor() = default;

  // The elements are uninitialised.
  explicit Tensor(TensorType type);

  // Copies `elements`, which must fill `shape`.
  template <typename T>
  static Tensor Of(Shape shape, const std::vector<T>& elements) {
    Tensor tensor({DataTypeOf<T>(), std::move(shape)});
    tensor.CheckSize(elements.size());
    std::copy(elements.begin(), elements.end(), tensor.elements<T>().begin());
    return tensor;
  }

  // Every element is `value`, converted to the type.
  static Tensor Filled(TensorType type, double value);

  // Uses the caller's memory, which must outlive the result and its copies.
  static Tensor Borrow(TensorType type, void* data);

  const TensorType& type() const { return type_; }
  DataType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t size() const { return type_.size(); }
  size_t bytes() const { return type_.bytes(); }

  void* data() { return data_.get(); }
  const void* data() const { return data_.get(); }

  // Throw kInvalidArgument unless T is the tensor's type.
  template <typename T>
  std::span<T> elements() {
    CheckType(DataTypeOf<T>());
    return {static_cast<T*>(data()), static_cast<size_t>(size())};
  }
  template <typename T>
  std::span<const T> elements() const {
    CheckType(DataTypeOf<T>());
    return {static_cast<const T*>(data()), static_cast<size_t>(size())};
  }

  // The elements of a tensor of any type, converted as by static_cast.
  template <typename T>
  std::vector<T> ToVector() const {
    return DispatchAll(dtype(), [this]<typename From>(From) {
      const std::span<const From> from = elements<From>();
      return std::vector<T>(from.begin(), from.end());
    });
  }

  Tensor Clone() const;

  // The same elements, shared, in another shape of the same size.
  Tensor Reshaped(Shape shape) const;

  // Whether type, shape and every bit are the same.
  bool operator==(const Tensor& other) const;

 private:
  void CheckType(DataType dtype) const;
  void CheckSize(size_t size) const;

  TensorType type_{DataType::kFloat32, {0}};
  std::shared_ptr<void> data_;
};

// Tensors by name, such as the feeds of a step.
using TensorMap = std::map<std::string, Tensor, std::less<>>;

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_TENSOR_H_
