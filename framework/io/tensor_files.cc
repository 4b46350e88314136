#include "weft/framework/io/tensor_files.h"

#include <sys/stat.h>

#include <optional>
#include <string_view>
#include <vector>

#include "weft/framework/io/atomic_file.h"
#include "weft/framework/io/file.h"
#include "weft/framework/io/inflate.h"
#include "weft/framework/io/tensor_formats.h"
#include "weft/platform/error.h"

namespace weft {
namespace {

struct Source {
  std::string path;
  std::optional<std::string> key = {};
};

bool IsFile(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && !S_ISDIR(status.st_mode);
}

// Both paths and keys may contain '#'. The longest path that exists wins.
Source ParseSpec(const std::string& spec) {
  if (IsFile(spec)) return {spec};
  for (size_t i = spec.size(); i-- > 0;) {
    if (spec[i] == '#' && IsFile(spec.substr(0, i))) {
      return {spec.substr(0, i), spec.substr(i + 1)};
    }
  }
  return {spec};
}

std::string ReadUncompressed(const std::string& path) {
  std::string bytes = io::ReadFile(path);
  if (io::IsGzip(bytes) && !io::IsSafetensors(bytes)) return io::Gunzip(bytes);
  return bytes;
}

io::TensorIndex Index(std::string_view bytes) {
  // First, because it starts with a size, which can look like any magic number.
  if (io::IsSafetensors(bytes)) return io::IndexSafetensors(bytes);
  if (io::IsNpz(bytes)) return io::IndexNpz(bytes);
  if (io::IsNpy(bytes)) return {{"", [bytes] { return io::DecodeNpy(bytes); }}};
  if (io::IsIdx(bytes)) return {{"", [bytes] { return io::DecodeIdx(bytes); }}};
  Fail(ErrorCode::kInvalidArgument,
       bytes.empty() ? "the file is empty"
                     : "not a .npy, .npz, safetensors or IDX file");
}

Tensor Decode(const io::TensorIndex::value_type& entry) try {
  return entry.second();
} catch (...) {
  if (entry.first.empty()) throw;
  RethrowWithContext(StrCat("tensor ", Quoted(entry.first)));
}

std::string ListKeys(const io::TensorIndex& index) {
  constexpr size_t kMostShown = 40;
  std::vector<std::string> keys;
  for (const auto& [key, decode] : index) {
    if (keys.size() == kMostShown) {
      return StrCat(Join(keys), " and ", index.size() - kMostShown, " more");
    }
    keys.push_back(Quoted(key));
  }
  return Join(keys);
}

Tensor Pick(const io::TensorIndex& index,
            const std::optional<std::string>& key) {
  if (index.empty()) Fail(ErrorCode::kInvalidArgument, "it holds no tensors");
  if (!key) {
    if (index.size() == 1) return Decode(*index.begin());
    Fail(ErrorCode::kInvalidArgument, "it holds ", index.size(),
         " tensors; pick one by adding #KEY to the path, with a key among ",
         ListKeys(index));
  }
  const auto found = index.find(*key);
  if (found != index.end()) return Decode(*found);
  Fail(ErrorCode::kNotFound, "no tensor has the key ", Quoted(*key), "; ",
       index.size() == 1 && index.contains("")
           ? "the file holds one tensor, which needs no key"
           : "the keys are " + ListKeys(index));
}

}  // namespace

Tensor ReadTensor(const std::string& spec) {
  const Source source = ParseSpec(spec);
  try {
    const std::string bytes = ReadUncompressed(source.path);
    return Pick(Index(bytes), source.key);
  } catch (...) {
    RethrowWithContext(Quoted(source.path));
  }
}

TensorMap ReadTensors(const std::string& path) try {
  const std::string bytes = ReadUncompressed(path);
  TensorMap tensors;
  for (const auto& entry : Index(bytes)) {
    tensors.emplace(entry.first, Decode(entry));
  }
  return tensors;
} catch (...) {
  RethrowWithContext(Quoted(path));
}

void SaveSafetensors(const std::string& path, const TensorMap& tensors) {
  std::string bytes;
  try {
    bytes = io::EncodeSafetensors(tensors);
  } catch (...) {
    RethrowWithContext("cannot write " + Quoted(path));
  }
  WriteFileAtomically(path, bytes);
}

}  // namespace weft
