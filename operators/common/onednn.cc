#include "weft/operators/common/onednn.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "oneapi/dnnl/dnnl_threadpool.hpp"
#include "weft/platform/allocator.h"
#include "weft/platform/error.h"

namespace weft::operators {
namespace {

// oneDNN divides a primitive's work when it creates it, by a thread-local
// count that other users of the library may have set too.
class ScopedConcurrency {
 public:
  explicit ScopedConcurrency(int threads) {
    dnnl_threadpool_interop_get_max_concurrency(&previous_);
    dnnl_threadpool_interop_set_max_concurrency(threads);
  }
  ~ScopedConcurrency() {
    dnnl_threadpool_interop_set_max_concurrency(previous_);
  }

  ScopedConcurrency(const ScopedConcurrency&) = delete;
  ScopedConcurrency& operator=(const ScopedConcurrency&) = delete;

 private:
  int previous_ = 1;
};

}  // namespace

// Reports the kernel's thread count, not the pool's, so that bits repeat.
class OneDnn::Pool final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit Pool(int threads) : threads_(threads) {}

  void Use(ThreadPool* pool) {
    pool_ = pool;
    in_parallel_ = false;
  }

  int get_num_threads() const override { return threads_; }
  bool get_in_parallel() const override { return in_parallel_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int chunks,
                    const std::function<void(int, int)>& body) override {
    in_parallel_ = true;
    pool_->ParallelFor(
        chunks, [&](int64_t chunk) { body(static_cast<int>(chunk), chunks); });
    in_parallel_ = false;
  }

 private:
  int threads_;
  ThreadPool* pool_ = nullptr;

  // Keeps oneDNN from nesting loops, so only the kernel's thread writes it.
  bool in_parallel_ = false;
};

Kernel OneDnn::Prepare(PrepareContext& context,
                       FunctionRef<Kernel(OneDnn&)> prepare) {
  try {
    const ScopedConcurrency concurrency(context.threads);
    auto onednn = std::make_shared<OneDnn>(context.threads);
    Kernel kernel = prepare(*onednn);
    context.scratch_bytes = onednn->reserved_bytes_ + onednn->scratchpad_bytes_;
    return [onednn = std::move(onednn), kernel = std::move(kernel)](
               const KernelContext& run) { kernel(run); };
  } catch (const dnnl::error& error) {
    Fail(error.status == dnnl_out_of_memory ? ErrorCode::kOutOfMemory
                                            : ErrorCode::kUnsupported,
         "oneDNN cannot serve ", Join(context.inputs), ": ", error.what());
  }
}

OneDnn::OneDnn(int threads)
    : pool_(std::make_unique<Pool>(threads)),
      engine_(dnnl::engine::kind::cpu, 0),
      stream_(dnnl::threadpool_interop::make_stream(engine_, pool_.get())) {
  attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
}

OneDnn::~OneDnn() = default;

OneDnn::Step OneDnn::Add(const dnnl::primitive_desc_base& description,
                         std::initializer_list<int> arguments) {
  Primitive added{dnnl::primitive(description.get())};
  const auto add_argument = [&](int argument) {
    added.memories.emplace_back(
        description.query_md(dnnl::query::exec_arg_md, argument), engine_,
        nullptr);
    added.arguments.push_back({argument, added.memories.back().get()});
  };
  std::ranges::for_each(arguments, add_argument);
  add_argument(DNNL_ARG_SCRATCHPAD);
  scratchpad_bytes_ =
      std::max(scratchpad_bytes_, description.scratchpad_desc().get_size());
  primitives_.push_back(std::move(added));
  return static_cast<Step>(primitives_.size() - 1);
}

size_t OneDnn::Reserve(size_t bytes) {
  return std::exchange(reserved_bytes_, reserved_bytes_ + AlignUp(bytes));
}

void OneDnn::Run(const KernelContext& context, Step step,
                 std::initializer_list<const void*> buffers) {
  const Primitive& run = primitives_[static_cast<size_t>(step)];
  auto memory = run.memories.begin();
  for (const void* buffer : buffers) {
    (memory++)->set_data_handle(const_cast<void*>(buffer));
  }
  memory->set_data_handle(static_cast<std::byte*>(context.scratch) +
                          reserved_bytes_);
  pool_->Use(context.pool);

  // The C++ call would allocate a list of the arguments.
  dnnl::error::wrap_c_api(
      dnnl_primitive_execute(run.primitive.get(), stream_.get(),
                             static_cast<int>(run.arguments.size()),
                             run.arguments.data()),
      "oneDNN could not run a primitive");
}

}  // namespace weft::operators
