// The formats behind tensor_files.h, over bytes in memory. Each Is function
// recognises its format by how it starts, and must hold before the rest of that
// format is used. Errors give the reason alone; the caller adds which file.

#ifndef WEFT_FRAMEWORK_IO_TENSOR_FORMATS_H_
#define WEFT_FRAMEWORK_IO_TENSOR_FORMATS_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "weft/framework/core/tensor.h"

namespace weft::io {

// How to decode each tensor of a file, whose bytes must outlive this. Tensors
// that nobody asks for then cost nothing, and may be of any type.
using TensorIndex = std::map<std::string, std::function<Tensor()>>;

bool IsIdx(std::string_view bytes);
Tensor DecodeIdx(std::string_view bytes);

bool IsNpy(std::string_view bytes);
Tensor DecodeNpy(std::string_view bytes);

bool IsNpz(std::string_view bytes);
TensorIndex IndexNpz(std::string_view bytes);

bool IsSafetensors(std::string_view bytes);
TensorIndex IndexSafetensors(std::string_view bytes);
std::string EncodeSafetensors(const TensorMap& tensors);

}  // namespace weft::io

#endif  // WEFT_FRAMEWORK_IO_TENSOR_FORMATS_H_
