// A one-device program in SSA form: renamed so that each value is written once,
// lowered to primitives, and typed for one set of feeds. Gradients are taken on
// it, and plans are made from it.

#ifndef WEFT_FRAMEWORK_CORE_DATAFLOW_H_
#define WEFT_FRAMEWORK_CORE_DATAFLOW_H_

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/parts.h"
#include "weft/framework/core/primitive_rewriter.h"
#include "weft/framework/core/program.h"

namespace weft {

class Dataflow final : public PrimitiveRewriter {
 public:
  // What a node takes over from the op that it was made for.
  struct Origin {
    std::string name;
    std::optional<int> device;
  };

  struct Node {
    // Whether the input's elements are needed when the node runs.
    bool reads(size_t input) const {
      return def->use(input) == InputUse::kData;
    }

    const OpDef* def;
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    Signature signature;
    Origin origin;
  };

  struct ValueInfo {
    enum class Source { kInput, kPersistent, kNode };

    std::string name;  // Unique.
    TensorType type;
    Source source;
    int index;  // In the program's inputs or persistents, or in nodes().
  };

  // Whether ops may work on the rows of sparse values, as they should in a
  // plan. Gradients are taken with them dense, and so know nothing of it.
  enum class Rows { kDense, kSparse };

  struct Parts {
    Form form;
    std::vector<Value> values;
  };

  // Holds the ops that `roots` and the persistents' last values need; inputs
  // that they do not read need no feed. `program` and `ops` must outlive it.
  Dataflow(const Program& program, const OpRegistry& ops,
           const TensorMap& feeds, std::span<const std::string> roots,
           Rows rows = Rows::kDense);

  const Program& program() const { return program_; }

  // In an order in which they can run. Emitting invalidates references.
  const std::vector<Node>& nodes() const { return nodes_; }

  int num_values() const { return static_cast<int>(values_.size()); }
  const ValueInfo& info(Value value) const;

  // The value that an input or persistent starts with; kNone if it is not fed.
  Value Initial(std::string_view variable) const;

  // The value that a root or a persistent ends with.
  Value Final(std::string_view variable) const;

  // The dense values that a ragged or sparse one is made of.
  Parts PartsOf(Value value) const;

  // Makes `value` the last value of `variable`, which may be new.
  void Assign(const std::string& variable, Value value);

  // Applies to the nodes that are emitted from now on.
  void set_origin(Origin origin);

  // Computes `value` now. Throws kUnsupported if it depends on a persistent.
  Tensor Evaluate(Value value) override;

  // The feeds' parts whose elements Evaluate() has read. The types here hold
  // only for feeds with the same elements.
  const std::set<std::string>& deciding_inputs() const {
    return deciding_inputs_;
  }

  // A program of primitives that does the same for feeds of any size. It has
  // the original's declarations, its outputs (which must be among the roots),
  // and every variable that has a last value here.
  Program ToProgram() const;

 private:
  const TensorType& type(Value value) const override;
  std::vector<Value> EmitPrimitive(const OpDef& def, std::vector<Value> inputs,
                                   Signature signature) override;

  Value AddValue(std::string name, TensorType type, ValueInfo::Source source,
                 int index);
  Value AddFeed(int input, const Tensor& feed);
  std::optional<SparseValue> AsSparse(Value value) const;
  std::vector<Value> EmitOnRows(const OpDef& def,
                                const std::vector<Value>& inputs,
                                const Signature& signature);
  void AddLengthOps(Program& program) const;
  void AddOp(const Op& op, const std::set<std::string_view>& last_writes);
  void Bind(const std::string& variable, Value value, bool takes_plain_name);
  std::string FreshName(std::string_view base, int number) const;

  const Program& program_;
  const Rows rows_;
  TensorMap feeds_;  // Their parts.

  std::vector<Node> nodes_;
  std::vector<ValueInfo> values_;
  std::map<std::string, Value, std::less<>> initial_;
  std::map<std::string, Value, std::less<>> current_;
  Origin origin_;

  // New values are named after this, until a variable gives them its own name.
  std::string name_base_ = "value";
  std::set<Value> named_;

  std::map<Value, Tensor> evaluated_;
  std::set<std::string> deciding_inputs_;
};

// How messages refer to a node, as they do to an op.
std::string Describe(const Dataflow& dataflow, const Dataflow::Node& node);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_DATAFLOW_H_
