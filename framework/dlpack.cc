#include "weft/framework/dlpack.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "weft/framework/core/parts.h"
#include "weft/platform/limits.h"

namespace weft {
namespace {

using Code = std::pair<DataType, DLDataTypeCode>;
constexpr auto kCodes = std::to_array<Code>({
    {DataType::kFloat16, kDLFloat},
    {DataType::kFloat32, kDLFloat},
    {DataType::kFloat64, kDLFloat},
    {DataType::kBfloat16, kDLBfloat},
    {DataType::kInt8, kDLInt},
    {DataType::kInt32, kDLInt},
    {DataType::kInt64, kDLInt},
    {DataType::kUint8, kDLUInt},
    {DataType::kBool, kDLBool},
});

DataType TypeOf(DLDataType type) {
  for (const auto& [dtype, code] : kCodes) {
    if (type.code == code && type.bits == 8 * SizeOf(dtype) &&
        type.lanes == 1) {
      return dtype;
    }
  }
  Fail(ErrorCode::kUnsupported, "weft has no type with the code ", type.code,
       ", ", type.bits, " bits and ", type.lanes, " lanes");
}

Shape RowMajorStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

// An axis of one element may have any stride.
void CheckIsRowMajor(const Shape& shape, std::span<const int64_t> strides) {
  const Shape expected = RowMajorStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 || strides[axis] == expected[axis]) continue;
    Fail(ErrorCode::kUnsupported, "shape ", shape, " with strides ", strides,
         " is not row-major; make it contiguous first");
  }
}

// Borrows the elements.
Tensor View(const DLTensor& from) {
  const DLDeviceType device = from.device.device_type;
  if (device != kDLCPU && device != kDLCUDAHost) {
    Fail(ErrorCode::kUnsupported, "it is on a device of type ",
         static_cast<int>(device), ", and weft takes tensors in host memory");
  }
  if (from.ndim < 0 || from.ndim > kMaxRank ||
      (from.ndim > 0 && from.shape == nullptr)) {
    Fail(ErrorCode::kInvalidArgument, "it needs a shape of 0 to ", kMaxRank,
         " axes");
  }
  TensorType type{TypeOf(from.dtype), {from.shape, from.shape + from.ndim}};
  if (type.size() == 0 || from.data == nullptr) {
    return Tensor::Borrow(std::move(type), nullptr);
  }
  if (from.strides != nullptr) {
    CheckIsRowMajor(type.shape, {from.strides, type.shape.size()});
  }
  std::byte* data = static_cast<std::byte*>(from.data) + from.byte_offset;
  if (reinterpret_cast<uintptr_t>(data) % SizeOf(type.dtype) != 0) {
    Fail(ErrorCode::kUnsupported, "its elements are not aligned to their size");
  }
  return Tensor::Borrow(std::move(type), data);
}

template <typename Managed>
Tensor Import(Managed* managed) try {
  if (managed == nullptr) Fail(ErrorCode::kInvalidArgument, "it is null");
  if constexpr (requires { managed->version; }) {
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
      Fail(ErrorCode::kUnsupported, "it has version ", managed->version.major,
           ", and weft reads version ", DLPACK_MAJOR_VERSION);
    }
  }
  struct Owner {
    ~Owner() {
      if (owned != nullptr && owned->deleter != nullptr) owned->deleter(owned);
    }
    Managed* owned = nullptr;
  };
  Tensor view = View(managed->dl_tensor);
  const auto owner = std::make_shared<Owner>();
  Tensor tensor = Tensor::Share(view.type(), {owner, view.data()});
  owner->owned = managed;  // Only now that nothing can throw.
  return tensor;
} catch (...) {
  RethrowWithContext("a DLPack tensor");
}

template <typename Managed>
Managed* Export(const Tensor& tensor) {
  if (FormOf(tensor) != Form()) {
    Fail(ErrorCode::kUnsupported,
         "DLPack takes only dense tensors, and this is ", FormOf(tensor));
  }
  struct Loan {
    Tensor tensor;
    Shape shape;
    Shape strides;
    Managed managed = {.dl_tensor = {.device = {kDLCPU, 0}}};
  };
  auto* loan =
      new Loan{tensor, tensor.shape(), RowMajorStrides(tensor.shape())};
  const DataType dtype = tensor.dtype();
  Managed& managed = loan->managed;
  managed.dl_tensor = {
      .data = tensor.size() > 0 ? loan->tensor.data() : nullptr,
      .device = {kDLCPU, 0},
      .ndim = tensor.type().rank(),
      .dtype = {static_cast<uint8_t>(
                    std::ranges::find(kCodes, dtype, &Code::first)->second),
                static_cast<uint8_t>(8 * SizeOf(dtype)), 1},
      .shape = loan->shape.data(),
      .strides = loan->strides.data(),
      .byte_offset = 0,
  };
  managed.manager_ctx = loan;
  managed.deleter = [](Managed* self) {
    delete static_cast<Loan*>(self->manager_ctx);
  };
  return &managed;
}

}  // namespace

Tensor FromDLPack(DLManagedTensorVersioned* managed) { return Import(managed); }

Tensor FromDLPack(DLManagedTensor* managed) { return Import(managed); }

DLManagedTensorVersioned* ToDLPack(const Tensor& tensor) {
  auto* managed = Export<DLManagedTensorVersioned>(tensor);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  return managed;
}

DLManagedTensor* ToUnversionedDLPack(const Tensor& tensor) {
  return Export<DLManagedTensor>(tensor);
}

}  // namespace weft
