// Times the planning of a training step on 4 devices, from Program to Plan, and
// measures the most heap that it holds. Takes the sizes to try, in ops; by
// default 1000 and 100000.

#include <malloc.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <new>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/details/planner.h"
#include "weft/framework/training/training.h"
#include "weft/operators/builtin_ops.h"
#include "weft/platform/error.h"

namespace weft {
namespace {

constexpr int64_t kBatch = 128;
constexpr int64_t kWidth = 64;

// Each size is planned until this many ops have been, and at least 3 times.
constexpr size_t kOpsPerSize = 50000;

// Planning keeps to one thread. Counting slows it, so timed runs do not count.
thread_local bool counts_heap = false;
thread_local int64_t heap_bytes = 0;
thread_local int64_t peak_heap_bytes = 0;

void CountHeap(void* memory, int64_t sign) {
  if (!counts_heap) return;
  heap_bytes += sign * static_cast<int64_t>(malloc_usable_size(memory));
  peak_heap_bytes = std::max(peak_heap_bytes, heap_bytes);
}

Tensor Zeros(Shape shape) {
  return Tensor::Filled({DataType::kFloat32, std::move(shape)}, 0);
}

// A perceptron with a shortcut round each layer, its gradients and its updates.
Training Perceptron(size_t layers, const OpRegistry& ops) {
  const Tensor weights = Zeros({kWidth, kWidth});
  const Tensor bias = Zeros({kWidth});
  Program model;
  std::string x = "x";
  model.AddInput({x, DataType::kFloat32, {"batch", kWidth}});
  for (size_t layer = 0; layer < layers; ++layer) {
    auto name = [layer](std::string_view part) {
      return StrCat("layers.", layer, '.', part);
    };
    model.AddPersistent(
        {name("weight"), weights, Persistent::Role::kParameter});
    model.AddPersistent({name("bias"), bias, Persistent::Role::kParameter});
    model.AddOp({"MatMul", {x, name("weight")}, {name("product")}});
    model.AddOp({"Add", {name("product"), name("bias")}, {name("linear")}});
    model.AddOp({"Tanh", {name("linear")}, {name("activation")}});
    model.AddOp({"Add", {x, name("activation")}, {name("output")}});
    x = name("output");
  }
  model.AddOutput(x);
  return MakeTraining(model, ops, {{"x", Zeros({kBatch, kWidth})}},
                      {.optimizer = {.kind = Optimizer::kMomentum}});
}

Training WithAtLeast(size_t num_ops, const OpRegistry& ops) {
  const size_t of_two = Perceptron(2, ops).program.ops().size();
  const size_t each = Perceptron(3, ops).program.ops().size() - of_two;
  return Perceptron(2 + (std::max(num_ops, of_two) - of_two + each - 1) / each,
                    ops);
}

// Of this thread, so that other processes disturb it less.
double CpuSeconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) +
         static_cast<double>(now.tv_nsec) * 1e-9;
}

struct Cost {
  size_t ops;
  size_t handles = 0;
  double seconds = 0;  // The median.
  double peak_bytes = 0;
};

Cost Measure(const Training& training, const OpRegistry& ops,
             bool own_updates) {
  const Program& program = training.program;
  const TensorMap feeds = {
      {"x", Zeros({kBatch, kWidth})},
      {training.labels, Tensor::Filled({DataType::kInt64, {kBatch}}, 0)}};
  const details::PlanOptions options{.topology = {ParsePlaces("cpu:0-3")},
                                     .own_updates = own_updates,
                                     .bucket_bytes = size_t{1} << 20};
  auto make_plan = [&] {
    Dataflow dataflow(program, ops, feeds, program.outputs());
    return details::MakePlan(dataflow, feeds, program.outputs(), options);
  };
  Cost cost{program.ops().size()};
  heap_bytes = peak_heap_bytes = 0;
  counts_heap = true;
  cost.handles = make_plan().graph().ops.size();
  counts_heap = false;
  cost.peak_bytes = static_cast<double>(peak_heap_bytes);

  std::vector<double> times(std::max<size_t>(3, kOpsPerSize / cost.ops));
  for (double& time : times) {
    const double start = CpuSeconds();
    const details::Plan plan = make_plan();
    time = CpuSeconds() - start;
  }
  std::ranges::sort(times);
  cost.seconds = times[times.size() / 2];
  return cost;
}

void Run(const std::vector<size_t>& sizes) {
  const OpRegistry ops = BuiltinOps();
  std::vector<Training> programs;
  for (size_t size : sizes) programs.push_back(WithAtLeast(size, ops));

  std::printf("%-10s %8s %8s %9s %7s %6s %8s %6s\n", "strategy", "ops",
              "handles", "ms", "us/op", "ratio", "bytes/op", "ratio");
  for (const bool own_updates : {false, true}) {
    double first_time = 0;
    double first_bytes = 0;
    for (const Training& training : programs) {
      const Cost cost = Measure(training, ops, own_updates);
      const double time = cost.seconds / static_cast<double>(cost.ops);
      const double bytes = cost.peak_bytes / static_cast<double>(cost.ops);
      if (first_time == 0) {
        first_time = time;
        first_bytes = bytes;
      }
      std::printf("%-10s %8zu %8zu %9.1f %7.1f %6.2f %8.0f %6.2f\n",
                  own_updates ? "reduce" : "all_reduce", cost.ops, cost.handles,
                  cost.seconds * 1e3, time * 1e6, time / first_time, bytes,
                  bytes / first_bytes);
    }
  }
}

size_t ParseSize(std::string_view text) {
  size_t size = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, size).ptr != end || size == 0) {
    Fail(ErrorCode::kInvalidArgument, Quoted(text), " is not a number of ops");
  }
  return size;
}

}  // namespace
}  // namespace weft

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  void* memory = std::malloc(bytes > 0 ? bytes : 1);
  weft::CountHeap(memory, +1);
  return memory;
}

void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  weft::CountHeap(memory, -1);
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept {
  operator delete(memory);
}

int main(int argc, char** argv) {
  try {
    std::vector<size_t> sizes;
    for (int i = 1; i < argc; ++i) sizes.push_back(weft::ParseSize(argv[i]));
    if (sizes.empty()) sizes = {1000, 100000};
    weft::Run(sizes);
  } catch (const weft::Error& error) {
    std::fprintf(stderr, "planning: %s\n", error.what());
    return 1;
  }
}
