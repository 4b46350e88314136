// What each type of op means.
//
// A primitive has a shape rule and kernels. Every other op has a lowering into
// primitives, and needs nothing more. Rules report bad input by throwing; the
// caller adds which op it was. They may be called from several threads at once.
//
// A registry owns its definitions, and an executor keeps a copy of it. Any
// number of threads may read a registry that none is adding to.

#ifndef WEFT_FRAMEWORK_CORE_OP_REGISTRY_H_
#define WEFT_FRAMEWORK_CORE_OP_REGISTRY_H_

#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/framework/core/axis_labels.h"
#include "weft/framework/core/kernel.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/rewriter.h"
#include "weft/framework/core/signature.h"

namespace weft {

// A value that is zero apart from some rows, told by the three inputs of the
// weft.SelectedRows op that would make it dense.
struct SparseValue {
  static constexpr std::string_view kOp = "weft.SelectedRows";

  Value rows;    // int64[n], from 0 to the height; they may repeat.
  Value values;  // [n, ...]
  Value shape;   // The dense shape, a constant.
};

// A primitive that has one or more sparse inputs.
struct SparseCall {
  const Signature& signature;
  std::vector<Value> inputs;
  std::vector<std::optional<SparseValue>> sparse;  // By input.
};

// How many inputs or outputs an op may have.
struct Arity {
  static constexpr int kAny = std::numeric_limits<int>::max();

  int min = 1;
  int max = min;
};

struct Fusion;     // In fusion.h.
struct Shortcuts;  // In shortcuts.h.

struct OpDef {
  InputUse use(size_t input) const {
    return input < uses.size() ? uses[input] : InputUse::kData;
  }

  std::string type;
  std::string summary = {};  // One line, for lists of ops.
  Arity inputs = {};
  Arity outputs = {};
  std::vector<std::string> attributes = {};  // Any other is refused.

  // Whether it takes 16-bit floats and 8-bit integers as they are. If not, it
  // gets them Widened(), and its results of that wider type are cast back.
  bool takes_narrow_types = false;

  // For an op that can draw random numbers: whether this use of it does. Its
  // last input is then a key; see random_state.h.
  std::function<bool(const Op&)> draws = {};

  // Returns a value for each output. If set, all that follows is unused.
  std::function<std::vector<Value>(Rewriter&, const Call&)> lower = {};

  // By input; those left off the end are data. A primitive's optional inputs
  // can be left out only from the end.
  std::vector<InputUse> uses = {};

  // Returns the type of each output.
  std::function<std::vector<TensorType>(const Signature&)> shape = {};

  // Whether the only output is input 0's bytes, in whatever shape. Such a use
  // costs nothing, and needs no labels and no kernel.
  std::function<bool(const Signature&)> is_view = {};

  // Without labels the op gets whole inputs on every device: right, but slow.
  std::function<AxisLabels(const Signature&)> labels = {};

  // Returns a gradient, or kNone, for each input; those left off the end are
  // kNone. Without a rule, training through the op is an error.
  std::function<std::vector<Value>(Rewriter&, const GradientCall&)> gradient =
      {};

  // Used in plans, and never by the interpreter: returns the same outputs,
  // computed without making the sparse inputs dense, or nothing if it cannot.
  std::function<std::vector<Value>(Rewriter&, const SparseCall&)> on_sparse =
      {};

  // Whether it takes sparse rows from all devices, joined. That is no fallback,
  // and under the reduce strategy it has no owner: rows are less to send than
  // the table that it may update.
  bool joins_rows = false;

  // Arithmetic operations over the whole batch. Without it, the cost is taken
  // to be that of reading the inputs and writing the outputs.
  std::function<double(const Signature&)> flops = {};

  // Pairs {input, output} that the kernels allow to be the same memory, when
  // they have the same type and shape.
  std::vector<std::pair<int, int>> in_place = {};

  KernelFactory cpu = {};  // Also runs on sim.
  KernelFactory cuda = {};

  // The rest is for weft's own ops, and is not part of the public API.

  // Ops that have the same one may share a kernel.
  const Fusion* cpu_fusion = nullptr;
  const Fusion* cuda_fusion = nullptr;

  // Faster forms that a plan may give the op, and the interpreter never does.
  const Shortcuts* shortcuts = nullptr;
};

// A value that is cheap to copy. Definitions stay where they are for as long as
// any copy holds them.
class OpRegistry {
 public:
  // Throws kInvalidArgument if the type is taken or the definition incomplete.
  void Add(OpDef def);

  // Gives a primitive that is already registered its CUDA kernel. `fusion` is
  // for weft's own ops, and must outlive the registry's copies.
  void AddCudaKernel(std::string_view type, KernelFactory factory,
                     const Fusion* fusion = nullptr);

  // Null if there is none.
  const OpDef* Find(std::string_view type) const;

  // In order of type.
  std::vector<const OpDef*> All() const;

  // Throws kUnsupported, listing every type in `program` that is not here.
  void CheckKnows(const Program& program) const;

 private:
  std::map<std::string, std::shared_ptr<const OpDef>, std::less<>> defs_;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_OP_REGISTRY_H_
