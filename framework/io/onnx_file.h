// What importing and saving ONNX share. Errors give the reason alone; the
// caller adds which file.

#ifndef WEFT_FRAMEWORK_IO_ONNX_FILE_H_
#define WEFT_FRAMEWORK_IO_ONNX_FILE_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

#include "onnx/onnx_pb.h"
#include "weft/framework/core/tensor.h"

namespace weft::io {

// Protocol Buffers can neither write nor read a longer message.
inline constexpr size_t kMaxOnnxBytes = std::numeric_limits<int>::max();

// The model as the file has it. Nothing is checked but that it is one.
onnx::ModelProto ReadOnnxFile(const std::string& path);

// Moves into `model`, which came from `path`, the elements of every tensor that
// is stored in another file.
void LoadExternalData(const std::string& path, onnx::ModelProto& model);

// These throw kUnsupported for an element type that weft lacks.
DataType DataTypeOfOnnx(int32_t code);
TensorType TypeOfOnnx(const onnx::TensorProto& proto);
Tensor DecodeOnnxTensor(const onnx::TensorProto& proto);

}  // namespace weft::io

#endif  // WEFT_FRAMEWORK_IO_ONNX_FILE_H_
