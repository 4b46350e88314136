#include "weft/tests/fuzz/onnx_inputs.h"

#include <array>
#include <filesystem>
#include <limits>
#include <ranges>

#include "onnx/onnx_pb.h"
#include "onnx_test_data.h"
#include "weft/tests/fuzz/files.h"

namespace weft::fuzz {
namespace {

namespace fs = std::filesystem;
namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

constexpr size_t kLargestSeed = 4096;

std::string NodeCase(const fs::path& folder) {
  onnx::ModelProto model;
  if (!model.ParseFromString(Slurp(folder / "model.onnx"))) return "";
  onnx::GraphProto& graph = *model.mutable_graph();
  for (int i = 1; i < graph.input_size(); ++i) {
    if (graph.input(i).type().tensor_type().elem_type() !=
        onnx::TensorProto::INT64) {
      continue;
    }
    onnx::TensorProto& value = *graph.add_initializer();
    const fs::path file =
        folder / "test_data_set_0" / ("input_" + std::to_string(i) + ".pb");
    if (!value.ParseFromString(Slurp(file))) return "";
    value.set_name(graph.input(i).name());
  }
  return model.SerializeAsString();
}

// One value in a message. `index` is negative unless the field repeats.
struct Site {
  pb::Message* message;
  const Field* field;
  int index;
};

void FindSites(pb::Message& message, std::vector<Site>& sites) {
  const pb::Reflection& r = *message.GetReflection();
  std::vector<const Field*> fields;
  r.ListFields(message, &fields);
  for (const Field* field : fields) {
    const bool repeats = field->is_repeated();
    for (int i = 0; i < (repeats ? r.FieldSize(message, field) : 1); ++i) {
      sites.push_back({&message, field, repeats ? i : -1});
      if (field->message_type() == nullptr) continue;
      FindSites(repeats ? *r.MutableRepeatedMessage(&message, field, i)
                        : *r.MutableMessage(&message, field),
                sites);
    }
  }
}

// Strings are taken from elsewhere in the model, which rewires it.
std::string AnotherString(const Site& site, const std::vector<Site>& sites,
                          std::mt19937& random) {
  const auto read = [](const Site& from) {
    const pb::Reflection& r = *from.message->GetReflection();
    return from.index < 0
               ? r.GetString(*from.message, from.field)
               : r.GetRepeatedString(*from.message, from.field, from.index);
  };
  if (site.field->name() == "raw_data") {
    std::string bytes = read(site);
    const int64_t value = OddInteger(random);
    if (bytes.size() < sizeof(value)) return bytes;
    return bytes.replace(
        random() % (bytes.size() / sizeof(value)) * sizeof(value),
        sizeof(value), reinterpret_cast<const char*>(&value), sizeof(value));
  }
  const Site& other = sites[random() % sites.size()];
  return other.field->cpp_type() == Field::CPPTYPE_STRING ? read(other) : "";
}

void ChangeValue(const Site& site, const std::vector<Site>& sites,
                 std::mt19937& random) {
  const auto& [message, field, index] = site;
  const pb::Reflection& r = *message->GetReflection();
  const auto set = [&](auto single, auto repeated, const auto& value) {
    if (index < 0) return (r.*single)(message, field, value);
    (r.*repeated)(message, field, index, value);
  };
  using R = pb::Reflection;
  const int64_t number = OddInteger(random);
  switch (field->cpp_type()) {
    case Field::CPPTYPE_INT64:
      return set(&R::SetInt64, &R::SetRepeatedInt64, number);
    case Field::CPPTYPE_INT32:
      return set(&R::SetInt32, &R::SetRepeatedInt32,
                 static_cast<int32_t>(number));
    case Field::CPPTYPE_FLOAT:
      return set(&R::SetFloat, &R::SetRepeatedFloat,
                 static_cast<float>(number) / 2);
    case Field::CPPTYPE_ENUM:
      return set(&R::SetEnum, &R::SetRepeatedEnum,
                 field->enum_type()->value(static_cast<int>(
                     random() % field->enum_type()->value_count())));
    case Field::CPPTYPE_STRING: {
      const std::string text = AnotherString(site, sites, random);
      if (index < 0) return r.SetString(message, field, text);
      return r.SetRepeatedString(message, field, index, text);
    }
    default:
      return;
  }
}

void ChangeList(const Site& site, std::mt19937& random) {
  const auto& [message, field, index] = site;
  const pb::Reflection& r = *message->GetReflection();
  if (index < 0) return r.ClearField(message, field);
  r.SwapElements(message, field, index, r.FieldSize(*message, field) - 1);
  const unsigned choice = random() % 3;
  if (choice == 0) r.RemoveLast(message, field);
  if (choice != 1) return;
  if (field->cpp_type() == Field::CPPTYPE_MESSAGE) {
    const pb::Message& original = r.GetRepeatedMessage(*message, field, index);
    r.AddMessage(message, field)->CopyFrom(original);
  } else if (field->cpp_type() == Field::CPPTYPE_STRING) {
    r.AddString(message, field, r.GetRepeatedString(*message, field, index));
  } else if (field->cpp_type() == Field::CPPTYPE_INT64) {
    r.AddInt64(message, field, OddInteger(random));
  }
}

}  // namespace

std::vector<std::string> OnnxSeeds() {
  std::vector<std::string> seeds;
  for (const fs::path& folder : List(WEFT_ONNX_TEST_DATA "/node")) {
    seeds.push_back(NodeCase(folder));
  }
  for (const fs::path& path : List("tests/fixtures/exports")) {
    if (path.extension() == ".onnx") seeds.push_back(Slurp(path));
  }
  std::erase_if(seeds, [](const std::string& seed) {
    return seed.empty() || seed.size() > kLargestSeed;
  });
  return seeds;
}

std::string WithExternalData(const std::string& entries) {
  onnx::ModelProto model;
  model.set_ir_version(8);
  model.add_opset_import()->set_version(17);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("external");
  onnx::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name("w");
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  tensor.add_dims(4);
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto word : std::views::split(entries, ' ')) {
    const std::string entry(word.begin(), word.end());
    const size_t equals = entry.find('=');
    onnx::StringStringEntryProto& pair = *tensor.add_external_data();
    pair.set_key(entry.substr(0, equals));
    pair.set_value(entry.substr(equals + 1));
  }
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("Neg");
  node.add_input("w");
  node.add_output("y");
  onnx::ValueInfoProto& output = *graph.add_output();
  output.set_name("y");
  onnx::TypeProto::Tensor& type = *output.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::TensorProto::FLOAT);
  type.mutable_shape()->add_dim()->set_dim_value(4);
  return model.SerializeAsString();
}

std::string WithAnotherField(const std::string& bytes, std::mt19937& random) {
  onnx::ModelProto model;
  std::vector<Site> sites;
  if (model.ParseFromString(bytes)) FindSites(model, sites);
  if (sites.empty()) return bytes;
  const Site& site = sites[random() % sites.size()];
  if (site.field->message_type() != nullptr || random() % 4 == 0) {
    ChangeList(site, random);
  } else {
    ChangeValue(site, sites, random);
  }
  return model.SerializeAsString();
}

int64_t OddInteger(std::mt19937& random) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  constexpr auto kEdges =
      std::to_array<int64_t>({255, 65536, 0x7fff'ffff, 0x8000'0000,
                              0x1'0000'0000, 1LL << 48, 1LL << 62, kMost});
  if (random() % 2 == 0) return static_cast<int64_t>(random() % 32) - 5;
  const int64_t edge = kEdges[random() % kEdges.size()];
  return random() % 4 == 0 ? -edge - 1 : edge;
}

}  // namespace weft::fuzz
