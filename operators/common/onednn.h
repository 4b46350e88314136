// Runs oneDNN's primitives on weft's thread pool and in a kernel's scratch
// memory. Each kernel has an OneDnn of its own, used by one thread at a time.

#ifndef WEFT_OPERATORS_COMMON_ONEDNN_H_
#define WEFT_OPERATORS_COMMON_ONEDNN_H_

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <vector>

#include "oneapi/dnnl/dnnl.hpp"
#include "weft/framework/core/kernel.h"
#include "weft/platform/function_ref.h"

namespace weft::operators {

class OneDnn {
 public:
  // Names a primitive that was added.
  enum class Step : int {};

  // Returns the kernel that `prepare` makes with a new OneDnn, which lives as
  // long as that kernel. Asks `context` for the scratch memory that it needs.
  static Kernel Prepare(PrepareContext& context,
                        FunctionRef<Kernel(OneDnn&)> prepare);

  explicit OneDnn(int threads);
  ~OneDnn();

  // What every primitive must be described with.
  const dnnl::engine& engine() const { return engine_; }
  const dnnl::primitive_attr& attributes() const { return attributes_; }

  // `arguments` are DNNL_ARG_ constants.
  Step Add(const dnnl::primitive_desc_base& description,
           std::initializer_list<int> arguments);

  // Returns the offset of that many bytes in KernelContext::scratch.
  size_t Reserve(size_t bytes);

  // `buffers` are in the order of the step's arguments.
  void Run(const KernelContext& context, Step step,
           std::initializer_list<const void*> buffers);

 private:
  class Pool;

  struct Primitive {
    dnnl::primitive primitive;
    std::vector<dnnl::memory> memories;  // The scratchpad's is last.
    std::vector<dnnl_exec_arg_t> arguments;
  };

  std::unique_ptr<Pool> pool_;
  dnnl::engine engine_;
  dnnl::stream stream_;
  dnnl::primitive_attr attributes_;
  std::vector<Primitive> primitives_;

  // Scratch memory holds what was reserved, then one scratchpad for all steps.
  size_t reserved_bytes_ = 0;
  size_t scratchpad_bytes_ = 0;
};

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_COMMON_ONEDNN_H_
