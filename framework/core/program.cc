#include "weft/framework/core/program.h"

#include "weft/framework/core/parts.h"
#include "weft/platform/limits.h"

namespace weft {

std::string ToString(const Input& input) {
  std::vector<std::string> dims;
  dims.reserve(input.dims.size());
  for (const Dim& dim : input.dims) {
    if (dim.size) {
      dims.push_back(StrCat(*dim.size));
    } else {
      dims.push_back(dim.name.empty() ? "?" : Escaped(dim.name));
    }
  }
  return StrCat(input.dtype, '[', Join(dims), ']');
}

std::string ToString(const Op& op) {
  std::string text = Escaped(op.type);
  if (!op.name.empty()) text += StrCat(' ', Quoted(op.name));
  if (!op.outputs.empty()) {
    text += StrCat(" (writing ", Quoted(op.outputs[0]), ')');
  }
  return text;
}

void Program::AddInput(Input input) {
  if (input.dims.size() > kMaxRank) {
    Fail(ErrorCode::kInvalidArgument, "input ", Quoted(input.name), " has ",
         input.dims.size(), " axes, beyond the limit of ", kMaxRank);
  }
  for (const Dim& dim : input.dims) {
    if (dim.size.value_or(0) < 0) {
      Fail(ErrorCode::kInvalidArgument, "input ", Quoted(input.name),
           " has a negative size; give a free axis a name instead");
    }
  }
  Declare(input.name);
  inputs_.push_back(std::move(input));
}

void Program::AddPersistent(Persistent persistent) {
  if (persistent.device.value_or(0) < 0) {
    Fail(ErrorCode::kInvalidArgument, "variable ", Quoted(persistent.name),
         " is placed on a negative device");
  }
  if (FormOf(persistent.initial) != Form()) {
    Fail(ErrorCode::kInvalidArgument, "persistent ", Quoted(persistent.name),
         " must be dense, not ", FormOf(persistent.initial));
  }
  Declare(persistent.name);
  persistents_.push_back(std::move(persistent));
}

void Program::AddOp(Op op) {
  auto refuse = [&op](const auto&... parts) {
    Fail(ErrorCode::kInvalidArgument, op, parts...);
  };
  if (op.type.empty()) refuse(" has no type");
  if (op.device.value_or(0) < 0) refuse(" is placed on a negative device");
  for (const std::string& input : op.inputs) {
    if (!input.empty() && !Has(input)) {
      refuse(" reads ", Quoted(input), ", which nothing has written");
    }
  }
  for (const auto& [name, attribute] : op.attributes.entries()) {
    const auto* tensor = std::get_if<Tensor>(&attribute);
    if (tensor != nullptr && FormOf(*tensor) != Form()) {
      refuse(" has an attribute, ", Quoted(name), ", that is not dense");
    }
  }
  std::set<std::string_view> written;
  for (const std::string& output : op.outputs) {
    if (!output.empty() && !written.insert(output).second) {
      refuse(" writes ", Quoted(output), " twice");
    }
  }
  for (std::string_view output : written) variables_.emplace(output);
  ops_.push_back(std::move(op));
}

void Program::AddOutput(std::string name) {
  if (!Has(name)) {
    Fail(ErrorCode::kInvalidArgument, "output ", Quoted(name),
         " is not a variable of the program");
  }
  outputs_.push_back(std::move(name));
}

std::string Program::UnusedName(std::string_view base) const {
  std::string name(base);
  for (int number = 2; name.empty() || Has(name); ++number) {
    name = StrCat(base, '_', number);
  }
  return name;
}

void Program::Declare(const std::string& name) {
  if (name.empty()) {
    Fail(ErrorCode::kInvalidArgument, "a variable needs a name");
  }
  if (!variables_.insert(name).second) {
    Fail(ErrorCode::kInvalidArgument, "variable ", Quoted(name),
         " is declared twice");
  }
}

}  // namespace weft
