#include "weft/framework/io/onnx_file.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <filesystem>
#include <optional>
#include <span>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/framework/io/elements.h"
#include "weft/framework/io/file.h"
#include "weft/framework/io/opsets.h"
#include "weft/platform/error.h"
#include "weft/platform/function_ref.h"

namespace weft::io {
namespace {

namespace fs = std::filesystem;
namespace pb = google::protobuf;

// Tensors occur in initializers, attributes, subgraphs, functions and more, so
// they are found by reflection.
void ForEachTensor(pb::Message& message,
                   FunctionRef<void(onnx::TensorProto&)> visit) {
  if (auto* tensor = pb::DynamicCastMessage<onnx::TensorProto>(&message)) {
    visit(*tensor);
    return;
  }
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      ForEachTensor(*reflection.MutableMessage(&message, field), visit);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      ForEachTensor(*reflection.MutableRepeatedMessage(&message, field, i),
                    visit);
    }
  }
}

struct ExternalData {
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
};

uint64_t ParseSize(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  const char* end = text.data() + text.size();
  uint64_t size = 0;
  const auto result = std::from_chars(text.data(), end, size);
  if (result.ec != std::errc() || result.ptr != end) {
    Fail(ErrorCode::kInvalidArgument, "the ", entry.key(),
         " of its external data, ", Quoted(text), ", is not a size");
  }
  return size;
}

ExternalData ParseExternalData(const onnx::TensorProto& tensor) {
  ExternalData data;
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") data.location = entry.value();
    if (entry.key() == "offset") data.offset = ParseSize(entry);
    if (entry.key() == "length") data.length = ParseSize(entry);
  }
  if (data.location.empty() || data.location.find('\0') != std::string::npos) {
    Fail(ErrorCode::kInvalidArgument,
         "its external data has no valid location");
  }
  return data;
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// A model that is reached through a symbolic link has two folders, the link's
// and the file's. Download caches and build systems link a model and its data
// side by side, so the data may be in either.
fs::path FindDataFile(const fs::path& model, const fs::path& location) {
  const std::vector<fs::path> folders = {
      fs::canonical(fs::absolute(model).parent_path()),
      fs::canonical(model).parent_path()};
  const auto check_inside = [&folders](const fs::path& path) {
    if (!IsWithin(path, folders[0]) && !IsWithin(path, folders[1])) {
      Fail(ErrorCode::kInvalidArgument, "it is outside the model's folder");
    }
  };
  if (location.is_absolute()) {
    Fail(ErrorCode::kInvalidArgument,
         "it must be given relative to the model's folder");
  }
  for (const fs::path& folder : folders) {
    check_inside((folder / location).lexically_normal());
    std::error_code missing;
    fs::path file = fs::canonical(folder / location, missing);
    if (missing) continue;
    check_inside(file);
    if (!fs::is_regular_file(file)) {
      Fail(ErrorCode::kInvalidArgument, "it is not a regular file");
    }
    return file;
  }
  Fail(ErrorCode::kNotFound, "no such file beside the model");
}

std::string ReadExternalData(const fs::path& model,
                             const onnx::TensorProto& tensor) {
  const ExternalData data = ParseExternalData(tensor);
  try {
    const fs::path file = FindDataFile(model, data.location);
    const uint64_t file_size = fs::file_size(file);
    // Reading it whole refuses a pointer by name.
    if (file_size <= kLongestLfsPointer) ReadFile(file);
    const uint64_t available = file_size - std::min(data.offset, file_size);

    uint64_t length = data.length.value_or(available);
    if (DataTypeFromOnnx(tensor.data_type())) {
      const TensorType type = TypeOfOnnx(tensor);
      if (data.length && length != type.bytes()) {
        Fail(ErrorCode::kInvalidArgument, type, " takes ", type.bytes(),
             " bytes, not ", length);
      }
      length = type.bytes();
    }
    if (data.offset > file_size || length > available) {
      Fail(ErrorCode::kInvalidArgument, length, " bytes from offset ",
           data.offset, " run past the end of the file, which has ", file_size);
    }
    return ReadFileRange(file, data.offset, length);
  } catch (...) {
    RethrowWithContext(StrCat("external data ", Quoted(data.location)));
  }
}

// Types narrower than 32 bits are stored in int32_data, floats by their bits.
template <typename T>
const auto& TypedField(const onnx::TensorProto& proto) {
  if constexpr (std::is_same_v<T, float>) {
    return proto.float_data();
  } else if constexpr (std::is_same_v<T, double>) {
    return proto.double_data();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return proto.int64_data();
  } else {
    return proto.int32_data();
  }
}

template <typename T>
Tensor DecodeTypedField(const onnx::TensorProto& proto,
                        const TensorType& type) {
  const auto& field = TypedField<T>(proto);
  if (field.size() != type.size()) {
    Fail(ErrorCode::kInvalidArgument, type, " calls for ", type.size(),
         " elements, but there are ", field.size());
  }
  Tensor tensor(type);
  std::ranges::transform(field, tensor.elements<T>().begin(), [](auto value) {
    using Stored = std::conditional_t<kIsShortFloat<T>, uint16_t, T>;
    if constexpr (sizeof(T) < 4 && !std::is_same_v<T, bool>) {
      if (!std::in_range<Stored>(value)) {
        Fail(ErrorCode::kInvalidArgument, value, " does not fit in ",
             DataTypeOf<T>());
      }
    }
    return std::bit_cast<T>(static_cast<Stored>(value));
  });
  return tensor;
}

}  // namespace

onnx::ModelProto ReadOnnxFile(const std::string& path, OnRead on_read) {
  const std::string bytes = ReadFile(path, OnnxModel::kMaxBytes);
  if (bytes.empty()) Fail(ErrorCode::kInvalidArgument, "the file is empty");
  onnx::ModelProto model;
  // A file that is cut between two fields still parses. The opsets follow the
  // graph, so a model that has them has all of the graph.
  if (!model.ParseFromString(bytes) || !model.has_graph() ||
      model.opset_import().empty()) {
    Fail(ErrorCode::kInvalidArgument,
         "not an ONNX model, or a truncated or corrupt one");
  }
  on_read(bytes);
  return model;
}

void LoadExternalData(const std::string& path, onnx::ModelProto& model,
                      OnRead on_read) {
  ForEachTensor(model, [&](onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    try {
      tensor.set_raw_data(ReadExternalData(path, tensor));
    } catch (...) {
      RethrowWithContext(StrCat("tensor ", Quoted(tensor.name())));
    }
    on_read(tensor.raw_data());
    tensor.clear_external_data();
    tensor.clear_data_location();
  });
}

bool IsStandard(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

int OpsetOf(const Opsets& opsets) {
  for (const onnx::OperatorSetIdProto& opset : opsets) {
    if (IsStandard(opset.domain())) return static_cast<int>(opset.version());
  }
  return kOpset;
}

Names NamesIn(const onnx::GraphProto& graph) {
  Names names;
  for (const auto* infos : {&graph.input(), &graph.value_info()}) {
    for (const onnx::ValueInfoProto& info : *infos) names.insert(info.name());
  }
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    names.insert(initializer.name());
  }
  for (const onnx::NodeProto& node : graph.node()) {
    names.insert(node.output().begin(), node.output().end());
  }
  return names;
}

std::string ClaimName(std::string_view base, Names& taken) {
  std::string name(base);
  for (int number = 2; !taken.insert(name).second; ++number) {
    name = StrCat(base, '_', number);
  }
  return name;
}

onnx::TypeProto TypeProtoOf(const onnx::TensorProto& tensor) {
  onnx::TypeProto type;
  type.mutable_tensor_type()->set_elem_type(tensor.data_type());
  onnx::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
  for (const int64_t size : tensor.dims()) shape.add_dim()->set_dim_value(size);
  return type;
}

DataType DataTypeOfOnnx(int64_t code) {
  if (const std::optional<DataType> dtype = DataTypeFromOnnx(code)) {
    return *dtype;
  }
  Fail(ErrorCode::kUnsupported, "element type ",
       std::in_range<int>(code) &&
               onnx::TensorProto::DataType_IsValid(static_cast<int>(code))
           ? std::string(
                 onnx::TensorProto::DataType_Name(static_cast<int>(code)))
           : StrCat(code),
       " is not supported; weft has float32, float64, float16, bfloat16, "
       "int8, int32, int64, uint8 and bool");
}

TensorType TypeOfOnnx(const onnx::TensorProto& proto) {
  return {DataTypeOfOnnx(proto.data_type()),
          Shape(proto.dims().begin(), proto.dims().end())};
}

Tensor DecodeOnnxTensor(const onnx::TensorProto& proto) {
  const TensorType type = TypeOfOnnx(proto);
  if (!proto.raw_data().empty()) {
    return DecodeElements(StoredTypeOf(type.dtype), type.shape,
                          proto.raw_data());
  }
  return DispatchAll(type.dtype, [&]<typename T>(T) {
    return DecodeTypedField<T>(proto, type);
  });
}

}  // namespace weft::io
