#include "weft/framework/core/tensor.h"

#include <cstring>
#include <new>

namespace weft {
namespace {

// More than any machine addresses, and far enough from overflow that byte
// counts and their sums need no checks of their own.
constexpr int64_t kMaxElements = int64_t{1} << 48;

constexpr std::align_val_t kCacheLine{64};

}  // namespace

int64_t NumElements(std::span<const int64_t> sizes) {
  // An empty axis does not excuse the others: strides are products of them.
  int64_t product = 1;
  bool empty = false;
  for (int64_t size : sizes) {
    if (size < 0) {
      Fail(ErrorCode::kInvalidArgument, "shape ", sizes,
           " has a negative size");
    }
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, size, &product) ||
               product > kMaxElements) {
      Fail(ErrorCode::kInvalidArgument, "shape ", sizes, " is too large");
    }
  }
  return empty ? 0 : product;
}

std::string ToString(const TensorType& type) {
  return StrCat(type.dtype, type.shape);
}

Tensor::Tensor(TensorType type) : type_(std::move(type)) {
  void* memory = ::operator new(bytes(), kCacheLine, std::nothrow);
  if (memory == nullptr) {
    Fail(ErrorCode::kOutOfMemory, "the host has no room for a ", type_, " (",
         bytes(), " bytes)");
  }
  data_.reset(memory, [](void* p) { ::operator delete(p, kCacheLine); });
}

Tensor Tensor::Filled(TensorType type, double value) {
  Tensor tensor(std::move(type));
  DispatchAll(tensor.dtype(), [&]<typename T>(T) {
    std::ranges::fill(tensor.elements<T>(), static_cast<T>(value));
  });
  return tensor;
}

Tensor Tensor::Borrow(TensorType type, void* data) {
  if (type.size() > 0 && data == nullptr) {
    Fail(ErrorCode::kInvalidArgument, "cannot borrow a ", type,
         " from a null pointer");
  }
  Tensor tensor;
  tensor.type_ = std::move(type);
  tensor.data_ = std::shared_ptr<void>(std::shared_ptr<void>(), data);
  return tensor;
}

Tensor Tensor::Clone() const {
  Tensor copy(type_);
  if (size() > 0) std::memcpy(copy.data(), data(), bytes());
  return copy;
}

Tensor Tensor::Reshaped(Shape shape) const {
  Tensor view = *this;
  view.type_.shape = std::move(shape);
  view.CheckSize(size());
  return view;
}

bool Tensor::operator==(const Tensor& other) const {
  return type_ == other.type_ &&
         (size() == 0 || std::memcmp(data(), other.data(), bytes()) == 0);
}

void Tensor::CheckType(DataType dtype) const {
  if (dtype != type_.dtype) {
    Fail(ErrorCode::kInvalidArgument, "expected ", dtype, ", but got ", type_);
  }
}

void Tensor::CheckSize(size_t size) const {
  if (std::cmp_not_equal(size, type_.size())) {
    Fail(ErrorCode::kInvalidArgument, size, " elements do not make a ", type_);
  }
}

}  // namespace weft
