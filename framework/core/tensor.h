// A row-major array in host memory. It is dense, or it carries an index that
// says what its rows, the positions on its leading axis, stand for: a Lod makes
// it ragged, and SelectedRows make it sparse.
//
// A Tensor is a handle: copies share their elements, and Clone() separates
// them. weft never writes to a tensor that it is given, and never keeps hold of
// one that it returns.
//
// The last copy frees the elements, on whichever thread it ends. Any number of
// threads may read a tensor that none is writing.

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

// Level-of-detail offsets, which group rows into sequences. Each level rises
// from 0, and its sequence i is the entries [level[i], level[i + 1]) of the
// next level, or after the last level, of the rows. So {{0, 2, 3}, {0, 4, 4,
// 9}} is two paragraphs, of sentences with 4 and 0 words and of one with 5.
using Lod = std::vector<std::vector<int64_t>>;

// Row i stands for row rows[i] of a tensor that has `height` rows and is zero
// elsewhere. Rows come in any order, and repeated ones add up.
struct SelectedRows {
  std::vector<int64_t> rows;
  int64_t height = 0;

  bool operator==(const SelectedRows&) const = default;
};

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
  // Here and in Share(), it is aligned for its elements.
  static Tensor Borrow(TensorType type, void* data);

  // Uses memory that `data` keeps alive, such as a part of a mapped file.
  static Tensor Share(TensorType type, std::shared_ptr<void> data);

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
    return DispatchAll(dtype(), [&]<typename From>(From) {
      const std::span<const From> from = elements<From>();
      return std::vector<T>(from.begin(), from.end());
    });
  }

  // The same elements, shared, with this index in place of any other. Throw
  // kInvalidArgument unless it fits the rows. A Lod with no levels is no index.
  Tensor WithLod(Lod lod) const;
  Tensor WithRows(SelectedRows rows) const;

  const Lod& lod() const;                     // Empty unless it is ragged.
  const SelectedRows* selected_rows() const;  // Null unless it is sparse.

  // What a sparse tensor stands for, and its type. Any other stands for itself.
  Tensor ToDense() const;
  TensorType dense_type() const;

  Tensor Clone() const;

  // The same elements, shared, in another shape of the same size and no index.
  Tensor Reshaped(Shape shape) const;

  // Whether type, shape, index and every bit are the same.
  bool operator==(const Tensor& other) const;

 private:
  struct Index;

  void CheckType(DataType dtype) const;
  void CheckSize(size_t size) const;

  TensorType type_{DataType::kFloat32, {0}};
  std::shared_ptr<void> data_;
  std::shared_ptr<const Index> index_;
};

// Tensors by name, such as the feeds of a step.
using TensorMap = std::map<std::string, Tensor, std::less<>>;

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_TENSOR_H_
