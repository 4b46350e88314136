#include <dlpack/dlpack.h>

#include <cstdint>
#include <optional>

#include "weft/framework/c_api/boundary.h"
#include "weft/framework/dlpack.h"

namespace weft::c_api {

// Functions of C linkage are the same in any namespace.
extern "C" {

weft_status weft_tensor_borrow(weft_dtype dtype, const int64_t* shape,
                               size_t rank, const void* data,
                               weft_tensor** tensor) {
  return Guard([&] {
    weft_tensor*& result = Result(tensor);
    const std::optional<DataType> type = DataTypeFromOnnx(dtype);
    if (!type) Fail(ErrorCode::kInvalidArgument, dtype, " is not a weft_dtype");
    const std::span sizes = Array(shape, rank, "the shape");
    NumElements(sizes);
    if (reinterpret_cast<uintptr_t>(data) % SizeOf(*type) != 0) {
      Fail(ErrorCode::kInvalidArgument, "the data is not aligned for ", *type);
    }
    result =
        new weft_tensor{Tensor::Borrow({*type, {sizes.begin(), sizes.end()}},
                                       const_cast<void*>(data)),
                        /*read_only=*/true};
  });
}

weft_status weft_tensor_from_dlpack(DLManagedTensorVersioned* managed,
                                    weft_tensor** tensor) {
  return Guard([&] {
    weft_tensor*& result = Result(tensor);
    // `new` allocates first, so nothing fails once `managed` has been taken.
    result = new weft_tensor{FromDLPack(managed)};
    result->read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  });
}

weft_status weft_tensor_to_dlpack(const weft_tensor* tensor,
                                  DLManagedTensorVersioned** managed) {
  return Guard([&] {
    DLManagedTensorVersioned*& result = Result(managed);
    result = ToDLPack(Required(tensor, "the tensor")->value);
    if (tensor->read_only) result->flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
  });
}

weft_status weft_tensor_from_unversioned_dlpack(DLManagedTensor* managed,
                                                weft_tensor** tensor) {
  return Guard([&] {
    weft_tensor*& result = Result(tensor);
    result = new weft_tensor{FromDLPack(managed)};
  });
}

weft_status weft_tensor_to_unversioned_dlpack(const weft_tensor* tensor,
                                              DLManagedTensor** managed) {
  return Guard([&] {
    DLManagedTensor*& result = Result(managed);
    if (Required(tensor, "the tensor")->read_only) {
      Fail(ErrorCode::kUnsupported,
           "the tensor is read-only, which unversioned DLPack cannot say");
    }
    result = ToUnversionedDLPack(tensor->value);
  });
}

weft_dtype weft_tensor_dtype(const weft_tensor* tensor) {
  return tensor ? static_cast<weft_dtype>(tensor->value.dtype()) : 0;
}

size_t weft_tensor_rank(const weft_tensor* tensor) {
  return tensor ? tensor->value.shape().size() : 0;
}

const int64_t* weft_tensor_shape(const weft_tensor* tensor) {
  return tensor ? tensor->value.shape().data() : nullptr;
}

const void* weft_tensor_data(const weft_tensor* tensor) {
  return tensor ? tensor->value.data() : nullptr;
}

void weft_tensor_free(weft_tensor* tensor) { delete tensor; }

}  // extern "C"
}  // namespace weft::c_api
