#include "weft/framework/training/parameters.h"

#include <regex>
#include <set>
#include <string_view>
#include <utility>

#include "weft/platform/error.h"

namespace weft {
namespace {

using Names = std::set<std::string_view>;

// std::regex recurses on each character, so a longer name could overflow the
// stack.
constexpr size_t kMaxMatchedName = 2048;

Names Matching(const Program& model, std::string_view purpose,
               const std::string& pattern) {
  Names names;
  if (pattern.empty()) return names;
  const std::string subject =
      StrCat("the ", purpose, " pattern ", Quoted(pattern));
  try {
    const std::regex regex(pattern);
    for (const Persistent& persistent : model.persistents()) {
      if (persistent.name.size() > kMaxMatchedName) {
        Fail(ErrorCode::kUnsupported, subject, " cannot search names of over ",
             kMaxMatchedName, " bytes");
      }
      if (std::regex_search(persistent.name, regex)) {
        names.insert(persistent.name);
      }
    }
  } catch (const std::regex_error& error) {
    Fail(ErrorCode::kInvalidArgument, subject,
         " is not a regular expression: ", error.what());
  }
  if (names.empty()) {
    Fail(ErrorCode::kInvalidArgument, subject, " matches no parameter");
  }
  return names;
}

class Chooser {
 public:
  Chooser(const Program& model, const std::string& freeze,
          const std::string& train)
      : frozen_(Matching(model, "freeze", freeze)),
        forced_(Matching(model, "train", train)) {
    for (const Op& op : model.ops()) {
      written_.insert(op.outputs.begin(), op.outputs.end());
      if (op.type == "BatchNormalization" && op.inputs.size() == 5) {
        statistics_.insert({op.inputs[3], op.inputs[4]});
      }
    }
  }

  Parameter Choose(const Persistent& persistent) const {
    using Role = Persistent::Role;
    const std::string& name = persistent.name;
    const TensorType& type = persistent.initial.type();
    const auto trained = [&](const char* reason) {
      return Parameter{name, type, true, reason};
    };
    const auto fixed = [&](const char* reason) {
      return Parameter{name, type, false, reason};
    };
    if (!IsFloat(type.dtype)) return fixed("does not hold floats");
    if (forced_.contains(name)) return trained("matches the train pattern");
    if (frozen_.contains(name)) return fixed("matches the freeze pattern");
    if (persistent.role == Role::kParameter) {
      return trained("marked as a parameter");
    }
    if (persistent.role == Role::kBuffer) return fixed("marked as a buffer");
    if (type.rank() == 0) return fixed("a scalar");
    if (statistics_.contains(name)) return fixed("batch norm's statistics");
    if (written_.contains(name)) return fixed("the model updates it itself");
    return trained("a float tensor with a gradient");
  }

 private:
  Names frozen_;
  Names forced_;
  Names written_;
  Names statistics_;
};

}  // namespace

std::vector<Parameter> ChooseParameters(const Program& model,
                                        const std::string& freeze,
                                        const std::string& train) {
  const Chooser chooser(model, freeze, train);
  std::vector<Parameter> parameters;
  parameters.reserve(model.persistents().size());
  for (const Persistent& persistent : model.persistents()) {
    parameters.push_back(chooser.Choose(persistent));
  }
  return parameters;
}

}  // namespace weft
