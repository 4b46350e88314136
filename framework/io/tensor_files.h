// Reads tensors from .npy, .npz, safetensors and IDX files, any of which may be
// gzipped. A file's content decides its format, never its name.
//
// Element types that weft lacks are widened where no value changes: 16-bit
// integers to int32, and uint32 and uint64 to int64.
//
// Elements that need no conversion are mapped and not read, unless the file is
// small, so a tensor may be larger than memory. Writing to one never changes
// the file, which may also be removed or renamed over. But it must not be
// changed in place while the tensor lives: touching a part that the file has
// lost raises SIGBUS, and weft installs no signal handler. A Clone() is safe.
//
// Errors name the file: kNotFound for a missing file or key, kInvalidArgument
// for a corrupt file, and kUnsupported for values that weft cannot hold.
//
// Thread-safe. A mapping ends with the last copy of its tensor.

#ifndef WEFT_FRAMEWORK_IO_TENSOR_FILES_H_
#define WEFT_FRAMEWORK_IO_TENSOR_FILES_H_

#include <string>

#include "weft/framework/core/tensor.h"

namespace weft {

// `spec` is "FILE" for a file's only tensor, or "FILE#KEY" for one of several.
// A '#' is part of the file's name if such a file exists.
Tensor ReadTensor(const std::string& spec);

// Every tensor in the file. That of a .npy or IDX file has the empty name.
TensorMap ReadTensors(const std::string& path);

// Replaces `path` as WriteFileAtomically() does. Names must be UTF-8.
void SaveSafetensors(const std::string& path, const TensorMap& tensors);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_IO_TENSOR_FILES_H_
