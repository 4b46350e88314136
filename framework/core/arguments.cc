#include "weft/framework/core/arguments.h"

#include <algorithm>
#include <map>
#include <set>

namespace weft {
namespace {

void CheckNames(const Program& program, const TensorMap& feeds) {
  std::set<std::string> inputs;
  for (const Input& input : program.inputs()) inputs.insert(Quoted(input.name));
  for (const auto& [name, feed] : feeds) {
    if (!inputs.contains(Quoted(name))) {
      Fail(ErrorCode::kNotFound, "feed ", Quoted(name),
           " is not an input; the program has ",
           inputs.empty() ? "none" : Join(inputs));
    }
  }
}

[[noreturn]] void FailMisfit(const TensorType& type, const Input& input) {
  Fail(ErrorCode::kInvalidArgument, "feed ", Quoted(input.name), " is ", type,
       ", but the input is ", input);
}

bool Fits(const TensorType& type, const Input& input) {
  return type.dtype == input.dtype &&
         std::ranges::equal(type.shape, input.dims,
                            [](int64_t size, const Dim& dim) {
                              return size == dim.size.value_or(size);
                            });
}

void CheckTypes(const Program& program, const TensorMap& feeds) {
  struct FirstUse {
    std::string_view feed;
    int64_t size;
  };
  std::map<std::string_view, FirstUse> axes;
  for (const Input& input : program.inputs()) {
    const auto found = feeds.find(input.name);
    if (found == feeds.end()) continue;
    const TensorType type = found->second.dense_type();
    if (!Fits(type, input)) FailMisfit(type, input);
    for (int axis = 0; axis < type.rank(); ++axis) {
      const std::string& name = input.dims[axis].name;
      if (name.empty()) continue;
      const FirstUse use{input.name, type.shape[axis]};
      const FirstUse first = axes.try_emplace(name, use).first->second;
      if (first.size != use.size) {
        Fail(ErrorCode::kInvalidArgument, "axis ", Quoted(name), " is ",
             first.size, " in feed ", Quoted(first.feed), ", but ", use.size,
             " in feed ", Quoted(use.feed));
      }
    }
  }
}

}  // namespace

void CheckArguments(const Program& program, const TensorMap& feeds,
                    std::span<const std::string> fetches) {
  CheckNames(program, feeds);
  CheckTypes(program, feeds);
  for (const std::string& fetch : fetches) {
    if (!program.Has(fetch)) {
      Fail(ErrorCode::kNotFound, "cannot fetch ", Quoted(fetch),
           ": the program has no such variable");
    }
  }
}

void CheckFeedRanks(const Program& program, const TensorMap& feeds) {
  CheckNames(program, feeds);
  for (const Input& input : program.inputs()) {
    const auto found = feeds.find(input.name);
    if (found != feeds.end() &&
        found->second.shape().size() != input.dims.size()) {
      FailMisfit(found->second.type(), input);
    }
  }
}

void CheckKeepsType(const Persistent& persistent, const TensorType& type) {
  if (type != persistent.initial.type()) {
    Fail(ErrorCode::kInvalidArgument, "persistent ", Quoted(persistent.name),
         " is ", persistent.initial.type(), ", but the program leaves a ", type,
         " in it");
  }
}

void FailUnfed(std::string_view input) {
  Fail(ErrorCode::kInvalidArgument, "input ", Quoted(input), " was not fed");
}

}  // namespace weft
