// Exchanges tensors with other libraries through DLPack, without a copy.
// Include your own <dlpack/dlpack.h> for the two types; weft needs only their
// names.
//
// Thread-safe. A deleter is called once, on whichever thread lets go last.

#ifndef WEFT_FRAMEWORK_DLPACK_H_
#define WEFT_FRAMEWORK_DLPACK_H_

#include "weft/framework/core/tensor.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace weft {

// The result and its copies own `managed`, unless this throws. It must be in
// host memory, which may be pinned, and be row-major with no gaps; otherwise
// this throws kUnsupported. weft never writes to it, so it may be read-only.
Tensor FromDLPack(DLManagedTensorVersioned* managed);
Tensor FromDLPack(DLManagedTensor* managed);

// Shares the elements of a dense tensor, until the caller calls the result's
// deleter. The result is marked writable. The second is for libraries that
// predate DLPack 1.0.
DLManagedTensorVersioned* ToDLPack(const Tensor& tensor);
DLManagedTensor* ToUnversionedDLPack(const Tensor& tensor);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_DLPACK_H_
