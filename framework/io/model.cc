#include "weft/framework/io/model.h"

#include <algorithm>
#include <cctype>
#include <string_view>

#include "weft/framework/io/file.h"
#include "weft/framework/io/onnx.h"
#include "weft/framework/io/text_parser.h"
#include "weft/platform/error.h"

namespace weft {
namespace {

bool HasExtension(std::string_view path, std::string_view extension) {
  return path.size() >= extension.size() &&
         std::ranges::equal(path.substr(path.size() - extension.size()),
                            extension, {},
                            [](unsigned char c) { return std::tolower(c); });
}

}  // namespace

Program LoadProgram(const std::string& path, const OpRegistry& ops) {
  if (HasExtension(path, ".onnx")) return ImportOnnx(path, ops);
  try {
    if (!HasExtension(path, ".weft")) {
      Fail(ErrorCode::kInvalidArgument,
           "a model's name must end in .onnx or .weft");
    }
    return io::ParseKnownOps(io::ReadFile(path), ops);
  } catch (...) {
    RethrowWithContext(Quoted(path));
  }
}

}  // namespace weft
