#include "weft/framework/io/onnx_checks.h"

#include <exception>
#include <new>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onnx/checker.h"
#include "weft/framework/io/onnx_file.h"
#include "weft/framework/io/onnx_order.h"
#include "weft/framework/io/opsets.h"
#include "weft/platform/error.h"

namespace weft::io {
namespace {

void CheckOpset(const Opsets& opsets) {
  for (const onnx::OperatorSetIdProto& opset : opsets) {
    if (!IsStandard(opset.domain())) continue;
    if (opset.version() < 1) {
      Fail(ErrorCode::kInvalidArgument, "there is no opset ", opset.version());
    }
    if (opset.version() > kOpset) {
      Fail(ErrorCode::kUnsupported, "it uses opset ", opset.version(),
           ", and weft reads up to opset ", kOpset,
           "; export it with an older one");
    }
  }
}

// libonnx's messages span lines, and repeat the file's bytes.
std::string TidyMessage(std::string_view message) {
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

void CheckIsTensor(const onnx::TypeProto& type) {
  const auto refuse = [](std::string_view kind) {
    Fail(ErrorCode::kUnsupported, "its type is ", kind,
         ", and only dense tensors are supported");
  };
  if (type.has_sequence_type()) refuse("a sequence");
  if (type.has_optional_type()) refuse("an optional");
  if (type.has_map_type()) refuse("a map");
  if (type.has_sparse_tensor_type()) refuse("a sparse tensor");
  if (type.has_opaque_type()) refuse("opaque");
  const int32_t code = type.tensor_type().elem_type();
  if (code != onnx::TensorProto::UNDEFINED) DataTypeOfOnnx(code);
}

void CheckInput(const onnx::ValueInfoProto& input) try {
  CheckIsTensor(input.type());
  const onnx::TypeProto::Tensor& type = input.type().tensor_type();
  if (type.elem_type() != onnx::TensorProto::UNDEFINED && !type.has_shape()) {
    Fail(ErrorCode::kUnsupported, "it is ", DataTypeOfOnnx(type.elem_type()),
         " of no declared shape; declare its axes, whose sizes may stay free");
  }
} catch (...) {
  RethrowWithContext(StrCat("input ", Quoted(input.name())));
}

void CheckOutput(const onnx::ValueInfoProto& output) try {
  CheckIsTensor(output.type());
} catch (...) {
  RethrowWithContext(StrCat("output ", Quoted(output.name())));
}

// The checker lets a function leave an output unwritten.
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

// Two things that runtimes accept would fail the checker, so they are disguised
// while it runs: outputs of no declared shape, and the first
// GroupNormalization, which ONNX later deprecated.
void RunChecker(onnx::ModelProto& model) {
  std::vector<onnx::TypeProto::Tensor*> shapeless;
  for (onnx::ValueInfoProto& output :
       *model.mutable_graph()->mutable_output()) {
    onnx::TypeProto::Tensor* type =
        output.mutable_type()->mutable_tensor_type();
    if (!type->has_shape()) shapeless.emplace_back(type)->mutable_shape();
  }
  std::vector<std::pair<onnx::NodeProto*, onnx::NodeProto>> disguised;
  const auto disguise = [&disguised](Nodes& nodes, int opset) {
    for (onnx::NodeProto& node : nodes) {
      if (node.op_type() != "GroupNormalization" || opset >= 21) continue;
      disguised.emplace_back(&node, node);
      node.set_op_type("InstanceNormalization");  // As many inputs and outputs.
      node.clear_attribute();
    }
  };
  disguise(*model.mutable_graph()->mutable_node(),
           OpsetOf(model.opset_import()));
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    disguise(*function.mutable_node(), OpsetOf(function.opset_import()));
  }

  try {
    // A function may have another opset than the model.
    onnx::checker::check_model(model, /*full_check=*/false,
                               /*skip_opset_compatibility_check=*/true);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    CheckHasNoCycle(model.graph().node());
    Fail(ErrorCode::kInvalidArgument,
         "not a valid ONNX model: ", TidyMessage(error.what()));
  }
  for (onnx::TypeProto::Tensor* type : shapeless) type->clear_shape();
  for (auto& [node, original] : disguised) *node = std::move(original);
}

}  // namespace

void CheckVersions(const onnx::ModelProto& model) {
  CheckOpset(model.opset_import());
  for (const onnx::FunctionProto& function : model.functions()) {
    CheckOpset(function.opset_import());
  }
  if (model.ir_version() > onnx::IR_VERSION) {
    Fail(ErrorCode::kUnsupported, "it has IR version ", model.ir_version(),
         ", and weft reads up to ", static_cast<int>(onnx::IR_VERSION));
  }
}

void CheckIsValid(onnx::ModelProto& model) {
  const onnx::GraphProto& graph = model.graph();
  if (!graph.sparse_initializer().empty()) {
    Fail(ErrorCode::kUnsupported, "sparse initializers are not supported");
  }
  for (const onnx::ValueInfoProto& input : graph.input()) CheckInput(input);
  for (const onnx::ValueInfoProto& output : graph.output()) CheckOutput(output);
  for (const onnx::NodeProto& node : graph.node()) {
    // The checker would let it pass, and print a warning.
    if (onnx::checker::check_is_experimental_op(node)) {
      Fail(ErrorCode::kUnsupported, "ONNX has withdrawn the op ",
           Quoted(node.op_type()));
    }
  }
  RunChecker(model);
  for (const onnx::FunctionProto& function : model.functions()) {
    CheckWritesItsOutputs(function);
  }
}

}  // namespace weft::io
