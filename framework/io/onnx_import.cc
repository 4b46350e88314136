// libonnx checks a model, inlines its functions and raises it to one opset.
// What is left is a flat list of nodes, each of which becomes an Op.

#include <algorithm>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <new>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onnx/checker.h"
#include "onnx/inliner/inliner.h"
#include "onnx/shape_inference/implementation.h"
#include "onnx/version_converter/convert.h"
#include "weft/framework/io/onnx.h"
#include "weft/framework/io/onnx_file.h"
#include "weft/platform/error.h"
#include "weft/platform/function_ref.h"

namespace weft {
namespace {

// The opset whose meanings weft's ops have.
constexpr int kOpset = 25;

// The converter looks at shapes to raise ops that are older than this.
constexpr int kFirstOpsetRaisedWithoutShapes = 13;

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using Roles = std::map<std::string, Persistent::Role, std::less<>>;

bool IsStandard(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx";
}

std::string OpType(const std::string& domain, const std::string& name) {
  return IsStandard(domain) ? name : StrCat(domain, '.', name);
}

// A model that has no standard ops needs no converting.
int64_t OpsetOf(const onnx::ModelProto& model) {
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    if (IsStandard(opset.domain())) return opset.version();
  }
  return kOpset;
}

// Once inlined, a function's ops are read in the model's opsets, so the model
// must import every domain that its functions do.
void ImportOpsetsOfFunctions(onnx::ModelProto& model) {
  std::map<std::string, int64_t> missing;
  for (const onnx::FunctionProto& function : model.functions()) {
    for (const onnx::OperatorSetIdProto& opset : function.opset_import()) {
      int64_t& version = missing[opset.domain()];
      version = std::max(version, opset.version());
    }
  }
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    missing.erase(opset.domain());
  }
  for (const auto& [domain, version] : missing) {
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
}

void CheckVersions(const onnx::ModelProto& model) {
  const int64_t opset = OpsetOf(model);
  if (opset < 1) Fail(ErrorCode::kInvalidArgument, "there is no opset ", opset);
  if (opset > kOpset) {
    Fail(ErrorCode::kUnsupported, "it uses opset ", opset,
         ", and weft reads up to opset ", kOpset,
         "; export it with an older one");
  }
  if (model.ir_version() > onnx::IR_VERSION) {
    Fail(ErrorCode::kUnsupported, "it has IR version ", model.ir_version(),
         ", and weft reads up to ", static_cast<int>(onnx::IR_VERSION));
  }
}

// Comes before all other checks, which would stop at the first op that ONNX
// does not know either, or that has an attribute which weft cannot hold.
void CheckOpsAreKnown(const onnx::ModelProto& model, const OpRegistry& ops) {
  std::multimap<std::string, const Nodes*> bodies;
  for (const onnx::FunctionProto& function : model.functions()) {
    bodies.emplace(OpType(function.domain(), function.name()),
                   &function.node());
  }

  Program outline;
  std::set<std::string> called;
  std::vector<const Nodes*> pending = {&model.graph().node()};
  while (!pending.empty()) {
    const Nodes& nodes = *pending.back();
    pending.pop_back();
    for (const onnx::NodeProto& node : nodes) {
      const std::string type = OpType(node.domain(), node.op_type());
      const auto [first, last] = bodies.equal_range(type);
      if (first == last) {
        outline.AddOp({.type = type, .name = node.name()});
      } else if (called.insert(type).second) {
        for (auto it = first; it != last; ++it) pending.push_back(it->second);
      }
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) pending.push_back(&attribute.g().node());
      }
    }
  }
  ops.CheckKnows(outline);
}

// libonnx's messages span lines, repeat the file's bytes, and start with a
// place in its own source if they come from an assertion.
std::string TidyMessage(std::string_view message) {
  constexpr std::string_view kAssertion = "` failed: ";
  const size_t assertion = message.find(kAssertion);
  if (assertion != std::string_view::npos) {
    message.remove_prefix(assertion + kAssertion.size());
  }
  std::string line;
  for (const char c : message) {
    if (c != ' ' && c != '\n') {
      line += c;
    } else if (!line.ends_with(' ')) {
      line += ' ';
    }
  }
  return Escaped(line);
}

void CallLibonnx(ErrorCode code, std::string_view failure,
                 FunctionRef<void()> call) {
  try {
    call();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    Fail(code, failure, ": ", TidyMessage(error.what()));
  }
}

void CheckIsValid(const onnx::ModelProto& model) {
  if (!model.graph().sparse_initializer().empty()) {
    Fail(ErrorCode::kUnsupported, "sparse initializers are not supported");
  }
  for (const onnx::NodeProto& node : model.graph().node()) {
    // The checker would let it pass, and print a warning.
    if (onnx::checker::check_is_experimental_op(node)) {
      Fail(ErrorCode::kUnsupported, "ONNX has withdrawn the op ",
           Quoted(node.op_type()));
    }
  }
  CallLibonnx(ErrorCode::kInvalidArgument, "not a valid ONNX model", [&] {
    // The inliner converts functions whose opset is not the model's.
    onnx::checker::check_model(model, /*full_check=*/false,
                               /*skip_opset_compatibility_check=*/true);
  });
}

// The checker lets a function leave an output unwritten, and the converter
// crashes on a graph that does.
void CheckWritesItsOutputs(const onnx::FunctionProto& function) {
  std::set<std::string> written;
  for (const onnx::NodeProto& node : function.node()) {
    written.insert(node.output().begin(), node.output().end());
  }
  for (const std::string& output : function.output()) {
    if (output.empty() || !written.contains(output)) {
      Fail(ErrorCode::kInvalidArgument, "function ", Quoted(function.name()),
           " never writes its output ", Quoted(output));
    }
  }
}

void InlineFunctions(onnx::ModelProto& model) {
  if (model.functions().empty()) return;
  std::ranges::for_each(model.functions(), CheckWritesItsOutputs);
  CallLibonnx(ErrorCode::kUnsupported, "cannot inline its functions", [&] {
    onnx::inliner::InlineLocalFunctions(model, /*convert_version=*/true);
  });
  CheckIsValid(model);  // Nothing has checked calls against their functions.
}

void RaiseOpset(onnx::ModelProto& model) {
  const int64_t opset = OpsetOf(model);
  if (opset == kOpset) return;
  CallLibonnx(ErrorCode::kUnsupported,
              StrCat("cannot convert it from opset ", opset, " to ", kOpset),
              [&] {
                if (opset < kFirstOpsetRaisedWithoutShapes) {
                  onnx::shape_inference::InferShapes(model);
                }
                model = onnx::version_conversion::ConvertVersion(model, kOpset);
              });
}

// PyTorch's dynamo exporter lists what each initializer was, in lines such as
//   p_fc_weight: PARAMETER target='fc.weight'
Roles ReadRoles(const onnx::GraphProto& graph) {
  Roles roles;
  const auto mark = [&roles](std::string_view signature, std::string_view kind,
                             Persistent::Role role) {
    const std::string before = StrCat(": ", kind, " target='");
    for (size_t at = signature.find(before); at != std::string_view::npos;
         at = signature.find(before)) {
      signature.remove_prefix(at + before.size());
      roles.emplace(signature.substr(0, signature.find('\'')), role);
    }
  };
  for (const onnx::StringStringEntryProto& entry : graph.metadata_props()) {
    if (entry.key() == "pkg.torch.export.ExportedProgram.graph_signature") {
      mark(entry.value(), "PARAMETER", Persistent::Role::kParameter);
      mark(entry.value(), "BUFFER", Persistent::Role::kBuffer);
      mark(entry.value(), "CONSTANT_TENSOR", Persistent::Role::kBuffer);
    }
  }
  return roles;
}

Tensor ImportInitializer(const onnx::TensorProto& initializer) try {
  return io::DecodeOnnxTensor(initializer);
} catch (...) {
  RethrowWithContext(StrCat("initializer ", Quoted(initializer.name())));
}

void DeclareInput(const std::string& name, const TensorType& type,
                  onnx::GraphProto& graph) {
  onnx::ValueInfoProto& input = *graph.add_input();
  input.set_name(name);
  onnx::TypeProto::Tensor& tensor =
      *input.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int32_t>(type.dtype));
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const int64_t size : type.shape) shape.add_dim()->set_dim_value(size);
}

// Moves the float initializers into `program` and leaves inputs in their place,
// which spares the converter from copying all weights twice.
void MoveWeights(onnx::GraphProto& graph, Program& program) {
  const Roles roles = ReadRoles(graph);
  std::set<std::string> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    inputs.insert(input.name());
  }
  google::protobuf::RepeatedPtrField<onnx::TensorProto> initializers;
  initializers.Swap(graph.mutable_initializer());

  for (onnx::TensorProto& slot : initializers) {
    onnx::TensorProto initializer = std::move(slot);  // Freed as we go.
    Tensor value = ImportInitializer(initializer);
    if (!IsFloat(value.dtype())) {
      *graph.add_initializer() = std::move(initializer);
      continue;
    }
    const std::string& name = initializer.name();
    if (!inputs.contains(name)) DeclareInput(name, value.type(), graph);
    const auto role = roles.find(name);
    program.AddPersistent(
        {name, std::move(value),
         role != roles.end() ? role->second : Persistent::Role::kUnmarked});
  }
}

Input ImportInput(const onnx::ValueInfoProto& info) try {
  if (!info.type().has_tensor_type()) {
    Fail(ErrorCode::kUnsupported, "only dense tensors are supported");
  }
  const onnx::TypeProto::Tensor& type = info.type().tensor_type();
  Input input{info.name(), io::DataTypeOfOnnx(type.elem_type())};
  for (const onnx::TensorShapeProto::Dimension& dim : type.shape().dim()) {
    // Some exporters write a free axis as -1.
    if (dim.has_dim_value() && dim.dim_value() >= 0) {
      input.dims.emplace_back(dim.dim_value());
    } else {
      input.dims.emplace_back(dim.dim_param());
    }
  }
  return input;
} catch (...) {
  RethrowWithContext(StrCat("input ", Quoted(info.name())));
}

Attribute ImportAttribute(const onnx::AttributeProto& proto) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT:
      return proto.i();
    case onnx::AttributeProto::FLOAT:
      return double{proto.f()};
    case onnx::AttributeProto::STRING:
      return proto.s();
    case onnx::AttributeProto::INTS:
      return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector<double>(proto.floats().begin(), proto.floats().end());
    case onnx::AttributeProto::TENSOR:
      return io::DecodeOnnxTensor(proto.t());
    default:
      Fail(ErrorCode::kUnsupported, "attributes of the kind ",
           onnx::AttributeProto::AttributeType_Name(proto.type()),
           " are not supported");
  }
}

Op ImportNode(const onnx::NodeProto& node) {
  Op op{.type = OpType(node.domain(), node.op_type()), .name = node.name()};
  op.inputs.assign(node.input().begin(), node.input().end());
  op.outputs.assign(node.output().begin(), node.output().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    try {
      op.attributes.Set(attribute.name(), ImportAttribute(attribute));
    } catch (...) {
      RethrowWithContext(StrCat(op, ": attribute ", Quoted(attribute.name())));
    }
  }
  return op;
}

// `program` has the weights already.
void ImportGraph(const onnx::GraphProto& graph, Program& program) {
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    Op constant{.type = "Constant", .outputs = {initializer.name()}};
    constant.attributes.Set("value", ImportInitializer(initializer));
    program.AddOp(std::move(constant));
  }
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!program.Has(input.name())) program.AddInput(ImportInput(input));
  }
  for (const onnx::NodeProto& node : graph.node()) {
    program.AddOp(ImportNode(node));
  }
  for (const onnx::ValueInfoProto& output : graph.output()) {
    program.AddOutput(output.name());
  }
}

}  // namespace

Program ImportOnnx(const std::string& path, const OpRegistry& ops) try {
  onnx::ModelProto model = io::ReadOnnxFile(path);
  ImportOpsetsOfFunctions(model);
  CheckVersions(model);
  CheckOpsAreKnown(model, ops);
  io::LoadExternalData(path, model);
  CheckIsValid(model);

  Program program;
  MoveWeights(*model.mutable_graph(), program);
  InlineFunctions(model);
  RaiseOpset(model);
  ImportGraph(model.graph(), program);
  ops.CheckKnows(program);  // Converting may have brought in others.
  return program;
} catch (...) {
  RethrowWithContext(Quoted(path));
}

}  // namespace weft
