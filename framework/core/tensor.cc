#include "weft/framework/core/tensor.h"

#include <cstring>
#include <new>
#include <optional>

#include "weft/platform/limits.h"
#include "weft/platform/memory_limit.h"

namespace weft {
namespace {

constexpr std::align_val_t kCacheLine{64};

int64_t RowsToIndex(const TensorType& type) {
  if (type.shape.empty()) {
    Fail(ErrorCode::kInvalidArgument, "a ", type, " has no rows to index");
  }
  return type.shape[0];
}

}  // namespace

int64_t NumElements(std::span<const int64_t> sizes) {
  if (sizes.size() > kMaxRank) {
    Fail(ErrorCode::kInvalidArgument, "a shape of ", sizes.size(),
         " axes is beyond the limit of ", kMaxRank);
  }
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
      Fail(ErrorCode::kInvalidArgument, "shape ", sizes,
           " is too large: the limit is 2^48 elements");
    }
  }
  return empty ? 0 : product;
}

std::string ToString(const TensorType& type) {
  return StrCat(type.dtype, type.shape);
}

struct Tensor::Index {
  Lod lod;
  std::optional<SelectedRows> rows;
};

Tensor::Tensor(TensorType type) : type_(std::move(type)) {
  void* memory = bytes() <= MemoryLimit()
                     ? ::operator new(bytes(), kCacheLine, std::nothrow)
                     : nullptr;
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
  return Share(std::move(type), {std::shared_ptr<void>(), data});
}

Tensor Tensor::Share(TensorType type, std::shared_ptr<void> data) {
  if (type.size() > 0 && data == nullptr) {
    Fail(ErrorCode::kInvalidArgument, "cannot borrow a ", type,
         " from a null pointer");
  }
  Tensor tensor;
  tensor.type_ = std::move(type);
  tensor.data_ = std::move(data);
  return tensor;
}

Tensor Tensor::WithLod(Lod lod) const {
  Tensor ragged = Reshaped(shape());
  if (lod.empty()) return ragged;
  int64_t entries = RowsToIndex(type_);
  for (size_t level = lod.size(); level-- > 0;) {
    const std::vector<int64_t>& offsets = lod[level];
    if (offsets.empty() || offsets.front() != 0 || offsets.back() != entries ||
        !std::ranges::is_sorted(offsets)) {
      Fail(ErrorCode::kInvalidArgument, "level ", level, " of the LoD of a ",
           type_, " must go from 0 to ", entries, " and never fall");
    }
    entries = std::ssize(offsets) - 1;
  }
  ragged.index_ = std::make_shared<const Index>(Index{std::move(lod), {}});
  return ragged;
}

Tensor Tensor::WithRows(SelectedRows rows) const {
  if (std::ssize(rows.rows) != RowsToIndex(type_)) {
    Fail(ErrorCode::kInvalidArgument, rows.rows.size(),
         " selected rows do not fit a ", type_);
  }
  for (int64_t row : rows.rows) {
    if (row < 0 || row >= rows.height) {
      Fail(ErrorCode::kInvalidArgument, "row ", row,
           " is out of range for height ", rows.height);
    }
  }
  Tensor sparse = *this;
  sparse.index_ = std::make_shared<const Index>(Index{{}, std::move(rows)});
  NumElements(sparse.dense_type().shape);
  return sparse;
}

const Lod& Tensor::lod() const {
  static constinit const Lod kNone;
  return index_ ? index_->lod : kNone;
}

const SelectedRows* Tensor::selected_rows() const {
  return index_ && index_->rows ? &*index_->rows : nullptr;
}

Tensor Tensor::ToDense() const {
  const SelectedRows* selected = selected_rows();
  if (selected == nullptr) return *this;
  Tensor dense = Filled(dense_type(), 0);
  const int64_t width = NumElements(std::span(shape()).subspan(1));
  Dispatch<float, double, int64_t, int32_t>(dtype(), [&]<typename T>(T) {
    const T* from = elements<T>().data();
    const std::span<T> to = dense.elements<T>();
    for (int64_t row : selected->rows) {
      for (T& element : to.subspan(row * width, width)) element += *from++;
    }
  });
  return dense;
}

TensorType Tensor::dense_type() const {
  TensorType type = type_;
  if (const SelectedRows* rows = selected_rows()) type.shape[0] = rows->height;
  return type;
}

Tensor Tensor::Clone() const {
  Tensor copy(type_);
  copy.index_ = index_;
  if (size() > 0) std::memcpy(copy.data(), data(), bytes());
  return copy;
}

Tensor Tensor::Reshaped(Shape shape) const {
  Tensor view = *this;
  view.type_.shape = std::move(shape);
  view.index_.reset();
  view.CheckSize(size());
  return view;
}

bool Tensor::operator==(const Tensor& other) const {
  const SelectedRows* mine = selected_rows();
  const SelectedRows* theirs = other.selected_rows();
  return type_ == other.type_ && lod() == other.lod() &&
         (mine && theirs ? *mine == *theirs : mine == theirs) &&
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
