// safetensors: a 64-bit size, a JSON header of that size which gives each
// tensor's type, shape and range of bytes, and the bytes, without gaps.

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/framework/io/byte_reader.h"
#include "weft/framework/io/elements.h"
#include "weft/framework/io/tensor_formats.h"

namespace weft::io {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMetadata = "__metadata__";

// The length is the format's own limit. A proper header is 3 deep.
constexpr size_t kLongestHeader = 100'000'000;
constexpr int kDeepestHeader = 100;

// In the metadata of the files that weft writes.
constexpr std::string_view kVersionKey = "weft_format";
constexpr std::string_view kVersion = "1";

using NamedType = std::pair<std::string_view, StoredType>;
constexpr auto kTypes = std::to_array<NamedType>({
    {"BOOL", StoredType::kBool},
    {"I8", StoredType::kInt8},
    {"I16", StoredType::kInt16},
    {"I32", StoredType::kInt32},
    {"I64", StoredType::kInt64},
    {"U8", StoredType::kUint8},
    {"U16", StoredType::kUint16},
    {"U32", StoredType::kUint32},
    {"U64", StoredType::kUint64},
    {"F16", StoredType::kFloat16},
    {"BF16", StoredType::kBfloat16},
    {"F32", StoredType::kFloat32},
    {"F64", StoredType::kFloat64},
});

StoredType TypeOfName(std::string_view name) {
  for (const auto& [known, type] : kTypes) {
    if (known == name) return type;
  }
  Fail(ErrorCode::kUnsupported, "type ", Quoted(name), " is not supported");
}

std::string_view NameOfType(DataType dtype) {
  return std::ranges::find(kTypes, StoredTypeOf(dtype), &NamedType::second)
      ->first;
}

struct Entry {
  std::string name;
  std::string dtype;
  Shape shape;
  std::pair<size_t, size_t> range;
};

std::vector<int64_t> Sizes(const Json& entry, std::string_view key) {
  const auto is_size = [](const Json& item) {
    return item.is_number_unsigned() &&
           std::in_range<int64_t>(item.get<uint64_t>());
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    Fail(ErrorCode::kInvalidArgument, Quoted(key), " is not a list of sizes");
  }
  return list->get<std::vector<int64_t>>();
}

Entry ParseEntry(const std::string& name, const Json& entry) try {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) {
    Fail(ErrorCode::kInvalidArgument, "'dtype' is not a string");
  }
  const std::vector<int64_t> offsets = Sizes(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    Fail(ErrorCode::kInvalidArgument, "'data_offsets' is not a range");
  }
  return {name,
          dtype->get<std::string>(),
          Sizes(entry, "shape"),
          {offsets[0], offsets[1]}};
} catch (...) {
  RethrowWithContext(StrCat("the header of tensor ", Quoted(name)));
}

// The parser's own hook for this would take quadratic time.
void CheckNesting(std::string_view json) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kDeepestHeader) {
      Fail(ErrorCode::kInvalidArgument,
           "the safetensors header nests deeper than the limit of ",
           kDeepestHeader);
    }
  }
}

Json TakeHeader(ByteReader& reader) {
  const std::string_view text = reader.Take(reader.Unsigned(8));
  if (text.size() > kLongestHeader) {
    Fail(ErrorCode::kInvalidArgument,
         "the safetensors header is longer than the limit of ", kLongestHeader,
         " bytes");
  }
  CheckNesting(text);
  Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) {
    Fail(ErrorCode::kInvalidArgument,
         "the safetensors header is not valid JSON");
  }
  return header;
}

void CheckVersion(const Json& metadata) {
  const auto found = metadata.find(kVersionKey);
  if (found == metadata.end() || !found->is_string()) return;
  const auto& version = found->get_ref<const std::string&>();
  if (version != kVersion) {
    Fail(ErrorCode::kUnsupported, "it has ", kVersionKey, ' ', Quoted(version),
         ", which needs a newer weft");
  }
}

void CheckRangesTile(std::vector<Entry>& entries, size_t size) {
  std::ranges::sort(entries, {}, &Entry::range);
  size_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.range.first != end) {
      Fail(ErrorCode::kInvalidArgument, "tensor ", Quoted(entry.name),
           " starts at byte ", entry.range.first, " of the data instead of ",
           end);
    }
    end = entry.range.second;
  }
  if (end != size) {
    Fail(ErrorCode::kInvalidArgument, size < end ? "truncated: " : "",
         "the header describes ", end, " bytes of data, but there are ", size);
  }
}

std::string AsUtf8(const std::string& text) {
  try {
    static_cast<void>(Json(text).dump());
  } catch (const Json::type_error&) {
    Fail(ErrorCode::kInvalidArgument, Quoted(text),
         " is not UTF-8, as safetensors requires");
  }
  return text;
}

// Padded to a multiple of eight bytes, and after its size.
std::string EncodeHeader(const Json& header) {
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  std::string size;
  for (size_t i = 0; i < 8; ++i) {
    size += static_cast<char>(text.size() >> 8 * i);
  }
  return size + text;
}

}  // namespace

// There is no magic number, but the header is an object, and far below 4 GiB.
bool IsSafetensors(std::string_view bytes) {
  return bytes.size() > 8 &&
         bytes.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

TensorIndex IndexSafetensors(std::string_view bytes) {
  ByteReader reader(bytes, "the safetensors header");
  const Json header = TakeHeader(reader);
  if (header.contains(kMetadata)) CheckVersion(header.at(kMetadata));

  std::vector<Entry> entries;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name != kMetadata) entries.push_back(ParseEntry(name, entry));
  }
  const std::string_view data = reader.rest();
  CheckRangesTile(entries, data.size());

  TensorIndex index;
  for (const Entry& entry : entries) {
    index[entry.name] = [data, entry] {
      const auto [begin, end] = entry.range;
      return PackedTensor{TypeOfName(entry.dtype), entry.shape,
                          data.substr(begin, end - begin)};
    };
  }
  return index;
}

Metadata MetadataOfSafetensors(std::string_view bytes) {
  ByteReader reader(bytes, "the safetensors header");
  const Json header = TakeHeader(reader);
  const auto found = header.find(kMetadata);
  Metadata metadata;
  if (found == header.end() || !found->is_object()) return metadata;
  for (const auto& [key, value] : found->get_ref<const Json::object_t&>()) {
    if (value.is_string()) metadata[key] = value.get<std::string>();
  }
  return metadata;
}

std::vector<std::string_view> EncodedSafetensors::Pieces() const {
  std::vector<std::string_view> pieces = {header};
  pieces.insert(pieces.end(), elements.begin(), elements.end());
  return pieces;
}

EncodedSafetensors EncodeSafetensors(const TensorMap& tensors,
                                     const Metadata& metadata) {
  if (tensors.contains(kMetadata)) {
    Fail(ErrorCode::kInvalidArgument, "safetensors reserves the name ",
         Quoted(kMetadata));
  }
  // With the widest types first and a padded header, every tensor is aligned
  // for readers that map the file.
  std::vector<const TensorMap::value_type*> order;
  for (const auto& named : tensors) order.push_back(&named);
  std::ranges::stable_sort(order, std::greater(), [](const auto* named) {
    return SizeOf(named->second.dtype());
  });

  Json header;
  header[kMetadata][kVersionKey] = kVersion;
  for (const auto& [key, value] : metadata) {
    header[kMetadata][AsUtf8(key)] = AsUtf8(value);
  }
  EncodedSafetensors file;
  size_t offset = 0;
  for (const auto* named : order) {
    const auto& [name, tensor] = *named;
    header[AsUtf8(name)] = {
        {"dtype", NameOfType(tensor.dtype())},
        {"shape", tensor.shape()},
        {"data_offsets", {offset, offset + tensor.bytes()}}};
    file.elements.push_back(BytesOf(tensor));
    offset += tensor.bytes();
  }
  file.header = EncodeHeader(header);
  return file;
}

}  // namespace weft::io
