// A program for one device: a list of ops over named, mutable variables. It
// means what running those ops in order, on the whole batch, would compute.
//
//   Program program;
//   program.AddInput({"x", DataType::kFloat32, {"batch", 4}});
//   program.AddPersistent({"w", weights});
//   program.AddOp({"MatMul", {"x", "w"}, {"y"}});
//   program.AddOutput("y");
//
// A Program is a plain value that knows no op; types and shapes are checked
// when it is planned. The Add methods throw kInvalidArgument for a name that is
// empty, declared twice or read before it is written.
//
// Copies share the elements of their tensors. Any number of threads may read a
// Program that none is changing.

#ifndef WEFT_FRAMEWORK_CORE_PROGRAM_H_
#define WEFT_FRAMEWORK_CORE_PROGRAM_H_

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/framework/core/attributes.h"
#include "weft/framework/core/tensor.h"

namespace weft {

// An axis of an input: of a fixed size, or free. Free axes with one name must
// be fed one size; those with an empty name are unrelated.
struct Dim {
  // NOLINTBEGIN(google-explicit-constructor): so that {"batch", 4} is a shape.
  Dim(std::integral auto size) : size(size) {}
  Dim(std::string name) : name(std::move(name)) {}
  Dim(const char* name) : name(name) {}
  // NOLINTEND(google-explicit-constructor)

  std::optional<int64_t> size;
  std::string name;

  bool operator==(const Dim&) const = default;
};

// A variable that the caller feeds at each step.
struct Input {
  std::string name;
  DataType dtype = DataType::kFloat32;
  std::vector<Dim> dims = {};

  bool operator==(const Input&) const = default;
};

// "float32[batch, 4]".
std::string ToString(const Input& input);

// A variable that keeps its value from step to step, in a Scope.
struct Persistent {
  // What the program's author says about training it.
  enum class Role { kUnmarked, kParameter, kBuffer };

  std::string name;
  Tensor initial;  // Also fixes the type and shape.
  Role role = Role::kUnmarked;
  std::optional<int> device = {};  // Keeps it on this device alone.

  bool operator==(const Persistent&) const = default;
};

// Types and meanings are those of ONNX at opset 25; weft's own start with
// "weft.". An empty name stands for an optional input or output left out.
struct Op {
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes = {};
  std::string name = {};           // For messages and profiles.
  std::optional<int> device = {};  // Runs it on this device alone.

  bool operator==(const Op&) const = default;
};

// How messages refer to an op: "Add 'fc1/bias' (writing 'h')".
std::string ToString(const Op& op);

class Program {
 public:
  void AddInput(Input input);
  void AddPersistent(Persistent persistent);
  void AddOp(Op op);

  // Outputs are what a run fetches unless it is told otherwise.
  void AddOutput(std::string name);
  void ClearOutputs() { outputs_.clear(); }

  const std::vector<Input>& inputs() const { return inputs_; }
  const std::vector<Persistent>& persistents() const { return persistents_; }
  const std::vector<Op>& ops() const { return ops_; }
  const std::vector<std::string>& outputs() const { return outputs_; }

  // Whether an input, a persistent or an op's output has this name.
  bool Has(std::string_view name) const { return variables_.contains(name); }

  // `base`, or if that is taken, `base` with a number after it.
  std::string UnusedName(std::string_view base) const;

  bool operator==(const Program&) const = default;

 private:
  void Declare(const std::string& name);

  std::vector<Input> inputs_;
  std::vector<Persistent> persistents_;
  std::vector<Op> ops_;
  std::vector<std::string> outputs_;
  std::set<std::string, std::less<>> variables_;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_PROGRAM_H_
