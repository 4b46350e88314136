// Reads ONNX models, and writes them back with trained values. Errors name the
// file: kNotFound if it or its external data is missing, kInvalidArgument if it
// is corrupt, and kUnsupported if it is valid but beyond weft.
//
// Thread-safe. Results own their weights, and do not refer to `ops`.

#ifndef WEFT_FRAMEWORK_IO_ONNX_H_
#define WEFT_FRAMEWORK_IO_ONNX_H_

#include <cstddef>
#include <map>
#include <memory>
#include <string>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/tensor.h"

namespace weft {

// The model at `path`, with its functions inlined and its ops raised to opset
// 25. An op of another domain gets the type "domain.Op". External data must lie
// within the model's folder.
//
// Float initializers become persistents, unless they decide shapes or are an
// exporter's own scalars; those and all others become Constant ops. Each batch
// norm reads a mean and a variance of its own, even where the file shares them.
//
// An op that is not in `ops` is replaced by ONNX's definition of it, if there
// is one. Those that are left are all listed in one kUnsupported error.
Program ImportOnnx(const std::string& path, const OpRegistry& ops);

// A model as it was read, to be saved again with other values. It never returns
// to its files, and shares its weights with program(). Copies are cheap.
//
//   const OnnxModel model("cnn.onnx", ops);
//   ... train model.program() ...
//   model.Save("trained.onnx", values);
class OnnxModel {
 public:
  // Protocol Buffers can neither write nor read a longer file.
  static constexpr size_t kMaxBytes = 0x7fff'ffff;

  // The name for each of some axes of inputs and outputs, which may be empty.
  using FreeAxes = std::map<std::string, std::map<int, std::string>>;

  // Reads as ImportOnnx() does. A checksum takes one more pass over the bytes.
  OnnxModel(const std::string& path, const OpRegistry& ops,
            bool with_checksum = false);

  const Program& program() const;

  // Eight hex digits, or none if it was not asked for: the CRC-32 of the file,
  // and then of each tensor's external data. It is the same in any version of
  // weft, which program() need not be.
  const std::string& checksum() const;

  // At least the size of what Save() writes, if it frees no axes.
  size_t SavedBytes() const;

  // Writes one self-contained file in inference mode: batch norms use their
  // running statistics, and dropout is off. Each of `values` replaces the
  // persistent of its name, and must have its type and shape. `free_axes` lose
  // any size that the file declares for them, and if there are some, the shapes
  // of intermediate results are left out. The rest of the model, its opset and
  // metadata included, is kept. Throws kUnsupported above kMaxBytes.
  void Save(const std::string& path, const TensorMap& values,
            const FreeAxes& free_axes = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_IO_ONNX_H_
