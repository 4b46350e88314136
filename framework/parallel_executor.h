// Runs a one-device Program on several devices, and gives the one-device
// answer.
//
//   Scope scope;
//   ParallelExecutor executor(program, scope,
//                             {.devices = ParsePlaces("cpu:0-3")});
//   Tensor y = executor.Run({{"x", x}})[0];
//
// Thread-safe; its steps take turns, in the order that they were asked for. It
// owns its program, options, threads and working memory, and the Scope owns the
// persistents. Every failure is a weft::Error.

#ifndef WEFT_FRAMEWORK_PARALLEL_EXECUTOR_H_
#define WEFT_FRAMEWORK_PARALLEL_EXECUTOR_H_

#include <chrono>
#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/profile.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/reports.h"
#include "weft/framework/core/scope.h"
#include "weft/framework/core/tensor.h"
#include "weft/operators/builtin_ops.h"
#include "weft/platform/allocator.h"
#include "weft/platform/communicator.h"
#include "weft/platform/compression.h"
#include "weft/platform/error.h"
#include "weft/platform/place.h"
#include "weft/platform/process_group.h"
#include "weft/platform/sim_faults.h"
#include "weft/platform/thread_pool.h"

namespace weft {

enum class ReduceStrategy {
  // Every device gets every gradient, and applies every update.
  kAllReduce,
  // Each update has one owner, which alone keeps the state that only the update
  // reads, and broadcasts the rest.
  kReduce,
};

struct ExecutorOptions {
  // This process's devices. By default every GPU, or else the CPU; with other
  // processes there is no default.
  std::vector<Place> devices = {};

  // Other processes to run the program with. Each makes the same calls, in the
  // same order, from constructing its executor on, and gets the same results
  // and errors. Persistents start from rank 0's.
  std::shared_ptr<ProcessGroup> processes = {};

  // Replaces the one that weft would choose. Its ranks are the devices of all
  // processes, in the order of the processes. It has a stream unless all of
  // this process's devices are CPUs.
  std::shared_ptr<Communicator> communicator = {};

  // How dense gradients travel between processes. It changes the answer.
  Compression compression = {};

  // The size of the pool, the caller included; by default, all the usable
  // cores, even if other processes share them.
  int threads = 0;

  // If given, the pool's other threads are borrowed from this. weft still has
  // one for deadlines, one for each stream, and one for RunAsync().
  ExternalPool thread_pool = {};

  // Called once for each CPU device and GPU. What it returns holds the device's
  // persistents, constants and working memory; results and pinned memory stay
  // weft's. A GPU is the current device while its allocator is called.
  AllocatorFactory allocator = {};

  ReduceStrategy reduce = ReduceStrategy::kAllReduce;

  // The feeds to divide among the devices, each with its axis. By default the
  // first input's leading axis is the batch, and other feeds are split where
  // they have an axis of its name or, if it has none, lead with its size.
  // Ragged feeds are split on their sequences.
  std::optional<std::map<std::string, int>> split = {};

  // Small collectives are fused, until together they move this many bytes.
  size_t bucket_bytes = size_t{1} << 20;

  // Lets GPUs round the factors of float32 matrix products and convolutions to
  // TF32, which keeps 10 bits of each. Other devices ignore it.
  bool tf32 = false;

  // For sim: what picks its schedule, and the failures that it should stage.
  uint64_t seed = 0;
  SimFaults faults = {};

  // For one step. A CPU kernel that is running is never interrupted, by this or
  // by cancellation.
  std::chrono::duration<double> timeout = std::chrono::seconds(300);

  OpRegistry ops = BuiltinOps();
};

struct RunOptions {
  // Replaces the executor's.
  std::optional<std::chrono::duration<double>> timeout = {};

  // A stop request, from any thread, makes the step fail with kCancelled.
  std::stop_token cancel = {};

  // If given, the run is recorded and, unless it fails, appended to this.
  Profile* profile = nullptr;

  // What the next Run() is likely to be fed, for GPUs to upload while this step
  // runs. Leave the elements unchanged until that call has returned. If it is
  // given other tensors, it uploads those as usual.
  const TensorMap* next_feeds = nullptr;
};

class ParallelExecutor {
 public:
  // Opens the devices, and gives `scope` the initial value of each persistent
  // that it lacks. `scope` must outlive the executor.
  ParallelExecutor(Program program, Scope& scope, ExecutorOptions options = {});
  ParallelExecutor(ParallelExecutor&&) noexcept;
  ParallelExecutor& operator=(ParallelExecutor&&) noexcept;

  // Waits for the steps that RunAsync() has queued.
  ~ParallelExecutor();

  // Runs one step, and returns the last value of each of `fetches`; by default,
  // of the program's outputs. Feeds must have their inputs' types. Each new
  // combination of shapes and fetches is planned on first use.
  //
  // A ragged feed is split between whole sequences. A sparse feed stands for
  // its dense form. Results are ragged where their rows are a ragged feed's,
  // and sparse where they are an embedding's gradient or a sparse feed.
  //
  // When it throws, nothing is still running and the executor can be used
  // again. Error::changed_state() tells whether the Scope is as it was; if not,
  // a persistent may be partly written. Only a GPU kernel that outlasts the
  // timeout can still be running, and the next step first waits for it.
  std::vector<Tensor> Run(const TensorMap& feeds,
                          const std::vector<std::string>& fetches = {},
                          const RunOptions& options = {});

  // Queues that step behind those asked for earlier, and returns at once. The
  // future has its results or its Error, and a failure does not stop the steps
  // behind it. Its timeout starts when its turn comes, and with other processes
  // only then is a cancellation noticed.
  //
  // Until the future is ready, leave alone the feeds' elements, what `options`
  // points to, and any process group. The Scope does not know of the step until
  // it starts, so Scope::Get(), Set() and other executors may come before it.
  std::future<std::vector<Tensor>> RunAsync(
      TensorMap feeds, std::vector<std::string> fetches = {},
      RunOptions options = {});

  // Run(), with feeds and results by device. The step is the one that Run()
  // takes on the joined feeds, but each device keeps the rows it was given.
  //
  // Feeds that are split are joined on their axis, and sparse ones add up. Any
  // other must be the same on every device. Each device returns its shard of a
  // value that is split, its rows of a sparse one, and otherwise all of it.
  // Both lists are for this process's devices.
  std::vector<std::vector<Tensor>> RunPerDevice(
      const std::vector<TensorMap>& feeds,
      const std::vector<std::string>& fetches = {},
      const RunOptions& options = {});

  // The rows [first, second) that this process reads, of dense feeds that are
  // split over `rows` rows. Run() takes feeds of the whole batch's shape, but
  // the other rows may hold anything, unless their elements decide a shape.
  std::pair<int64_t, int64_t> LocalRows(int64_t rows) const;

  // Gives each persistent, in every process's Scope, the value that it has in
  // the lowest rank with one. Call it before reading those that only one
  // process keeps, such as an owner's optimizer state, and after setting any in
  // rank 0 alone. It broadcasts them all, so it is not for every step.
  void BroadcastPersistents();

  // What this process's collectives have sent to other processes so far.
  uint64_t BytesSent() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// Describes the plan that Run() would use. It opens no device, so the devices
// need not exist. If `after_pass` names a pass, stops there. With other
// processes, all call it, and all get the plan for the devices of all.
PlanReport ExplainPlan(const Program& program, const ExecutorOptions& options,
                       const TensorMap& feeds,
                       const std::vector<std::string>& fetches = {},
                       const std::string& after_pass = {});

}  // namespace weft

#endif  // WEFT_FRAMEWORK_PARALLEL_EXECUTOR_H_
