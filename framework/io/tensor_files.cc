#include "weft/framework/io/tensor_files.h"

#include <sys/stat.h>

#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/framework/io/atomic_file.h"
#include "weft/framework/io/file.h"
#include "weft/framework/io/inflate.h"
#include "weft/framework/io/mapping.h"
#include "weft/framework/io/raw_tensor.h"
#include "weft/framework/io/tensor_formats.h"
#include "weft/platform/error.h"

namespace weft {
namespace {

using Access = io::Mapping::Access;
using Entry = io::TensorIndex::value_type;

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

// From protocol 2 on, a pickle starts with its protocol.
bool IsPickle(std::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 &&
         bytes[1] <= 5;
}

io::TensorIndex Index(std::string_view bytes) {
  // First, because it starts with a size, which can look like any magic number.
  if (io::IsSafetensors(bytes)) return io::IndexSafetensors(bytes);
  if (io::IsNpz(bytes)) return io::IndexNpz(bytes);
  if (io::IsNpy(bytes)) return {{"", [bytes] { return io::ParseNpy(bytes); }}};
  if (io::IsIdx(bytes)) return {{"", [bytes] { return io::ParseIdx(bytes); }}};
  if (IsPickle(bytes)) {
    Fail(ErrorCode::kUnsupported,
         "it is pickled, and weft never unpickles; save it with numpy.save");
  }
  Fail(ErrorCode::kInvalidArgument,
       bytes.empty() ? "the file is empty"
                     : "not a .npy, .npz, safetensors or IDX file");
}

std::string ListKeys(const io::TensorIndex& index) {
  constexpr size_t kMostShown = 40;
  std::vector<std::string> keys;
  for (const auto& [key, parse] : index) {
    if (keys.size() == kMostShown) {
      return StrCat(Join(keys), " and ", index.size() - kMostShown, " more");
    }
    keys.push_back(Quoted(key));
  }
  return Join(keys);
}

const Entry& Pick(const io::TensorIndex& index,
                  const std::optional<std::string>& key) {
  if (index.empty()) Fail(ErrorCode::kInvalidArgument, "it holds no tensors");
  if (!key) {
    if (index.size() == 1) return *index.begin();
    Fail(ErrorCode::kInvalidArgument, "it holds ", index.size(),
         " tensors; pick one by adding #KEY to the path, with a key among ",
         ListKeys(index));
  }
  const auto found = index.find(*key);
  if (found != index.end()) return *found;
  Fail(ErrorCode::kNotFound, "no tensor has the key ", Quoted(*key), "; ",
       index.size() == 1 && index.contains("")
           ? "the file holds one tensor, which needs no key"
           : "the keys are " + ListKeys(index));
}

// A file's content, mapped if it can be. With Access::kRead, its tensors are
// only as usable as RawTensor promises.
class TensorFile {
 public:
  TensorFile(const std::string& path, Access access)
      : access_(access), mapping_(io::Mapping::Open(path, access)) {
    if (!mapping_) read_ = io::ReadFile(path);
    if (io::IsGzip(bytes()) && !io::IsSafetensors(bytes())) {
      read_ = io::Gunzip(bytes());
      mapping_.reset();
    }
  }
  TensorFile(const TensorFile&) = delete;
  TensorFile& operator=(const TensorFile&) = delete;

  // Nobody has had the chance to write to a tensor yet.
  ~TensorFile() {
    if (mapping_) mapping_->Release(bytes());
  }

  std::string_view bytes() const {
    return mapping_ ? mapping_->bytes() : read_;
  }

  io::RawTensor Read(const Entry& entry) const try {
    const io::PackedTensor packed = entry.second();
    if (mapping_) {
      std::optional<Tensor> view = io::ViewInPlace(packed, mapping_);
      if (view && Serves(*view)) return {*std::move(view), mapping_};
    }
    return {io::Unpack(packed)};
  } catch (...) {
    if (entry.first.empty()) throw;
    RethrowWithContext(StrCat("tensor ", Quoted(entry.first)));
  }

 private:
  bool Serves(const Tensor& view) const {
    if (access_ == Access::kRead) return true;
    if (view.dtype() != DataType::kBool) return io::IsAligned(view);
    const std::string_view bools = io::BytesOf(view);
    for (size_t begin = 0; begin < bools.size(); begin += io::kLargestScan) {
      const std::string_view part = bools.substr(begin, io::kLargestScan);
      if (!io::AreBools(part)) return false;
      mapping_->Release(part);
    }
    return true;
  }

  Access access_;
  std::shared_ptr<const io::Mapping> mapping_;
  std::string read_;
};

io::RawTensor ReadOne(const std::string& spec, Access access) {
  const Source source = ParseSpec(spec);
  try {
    const TensorFile file(source.path, access);
    return file.Read(Pick(Index(file.bytes()), source.key));
  } catch (...) {
    RethrowWithContext(Quoted(source.path));
  }
}

}  // namespace

io::RawTensor io::ReadRawTensor(const std::string& spec) {
  return ReadOne(spec, Access::kRead);
}

Tensor ReadTensor(const std::string& spec) {
  return ReadOne(spec, Access::kCopyOnWrite).tensor;
}

TensorMap ReadTensors(const std::string& path) try {
  const TensorFile file(path, Access::kCopyOnWrite);
  TensorMap tensors;
  for (const Entry& entry : Index(file.bytes())) {
    tensors.emplace(entry.first, file.Read(entry).tensor);
  }
  return tensors;
} catch (...) {
  RethrowWithContext(Quoted(path));
}

void SaveSafetensors(const std::string& path, const TensorMap& tensors) {
  io::EncodedSafetensors file;
  try {
    file = io::EncodeSafetensors(tensors);
  } catch (...) {
    RethrowWithContext("cannot write " + Quoted(path));
  }
  WriteFileAtomically(path, file.Pieces());
}

}  // namespace weft
