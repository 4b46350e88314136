// Reads ONNX models, and writes them back with trained values. Errors name the
// file: kNotFound if it or its external data is missing, kInvalidArgument if it
// is corrupt, and kUnsupported if it is valid but beyond weft.

#ifndef WEFT_FRAMEWORK_IO_ONNX_H_
#define WEFT_FRAMEWORK_IO_ONNX_H_

#include <string>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/tensor.h"

namespace weft {

// The model at `path`, with its functions inlined and its ops raised to opset
// 25. Float initializers become persistents and the others Constant ops. An op
// of another domain gets the type "domain.Op". External data must lie within
// the model's folder.
//
// Ops that are not in `ops` are all listed in one kUnsupported error.
Program ImportOnnx(const std::string& path, const OpRegistry& ops);

// Writes the model at `original_path` to `path`, which may be the same, as one
// self-contained file. Each of `values` replaces the initializer of its name
// and must have that initializer's type and shape; the rest of the model, its
// opset and metadata included, is kept.
void SaveOnnx(const std::string& path, const std::string& original_path,
              const TensorMap& values);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_IO_ONNX_H_
