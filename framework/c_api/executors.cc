#include <chrono>
#include <cstddef>
#include <future>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/framework/c_api/boundary.h"
#include "weft/framework/parallel_executor.h"

// NOLINTBEGIN(readability-identifier-naming): the C header names them.
struct weft_scope {
  std::shared_ptr<weft::Scope> value;
};

struct weft_executor {
  std::shared_ptr<weft::Scope> scope;  // Declared first, to outlive `value`.
  weft::ParallelExecutor value;
};

struct weft_step {
  std::shared_future<std::vector<weft::Tensor>> results;
  std::stop_source stop;

  // So that their deleters run on the thread that frees this. On weft's, one
  // could need a lock that the waiting caller holds, such as Python's.
  weft::TensorMap feeds;
};
// NOLINTEND(readability-identifier-naming)

namespace weft::c_api {
namespace {

// Of the options in the first release.
constexpr size_t kFirstSize =
    offsetof(weft_executor_options, timeout_seconds) + sizeof(double);

ReduceStrategy StrategyNamed(std::string_view name) {
  if (name == "all_reduce") return ReduceStrategy::kAllReduce;
  if (name == "reduce") return ReduceStrategy::kReduce;
  Fail(ErrorCode::kInvalidArgument,
       "the strategy must be all_reduce or reduce, not ", Quoted(name));
}

ExecutorOptions Converted(const weft_executor_options& from) {
  ExecutorOptions options;
  if (from.devices) options.devices = ParsePlaces(from.devices);
  if (from.reduce) options.reduce = StrategyNamed(from.reduce);
  if (!std::in_range<int>(from.threads)) {
    Fail(ErrorCode::kInvalidArgument, "there cannot be ", from.threads,
         " threads");
  }
  options.threads = static_cast<int>(from.threads);
  if (from.timeout_seconds != 0) {
    options.timeout = std::chrono::duration<double>(from.timeout_seconds);
  }
  return options;
}

std::vector<std::string> FetchesOf(const char* const* fetches, size_t count) {
  std::vector<std::string> names;
  for (const char* name : Array(fetches, count, "the list of fetches")) {
    names.emplace_back(Required(name, "a fetch"));
  }
  return names;
}

}  // namespace

extern "C" {

weft_status weft_scope_create(weft_scope** scope) {
  return Guard([&] {
    weft_scope*& result = Result(scope);
    result = new weft_scope{std::make_shared<Scope>()};
  });
}

weft_status weft_scope_get(const weft_scope* scope, const char* name,
                           weft_tensor** value) {
  return Guard([&] {
    weft_tensor*& result = Result(value);
    result = new weft_tensor{
        Required(scope, "the scope")->value->Get(Required(name, "the name"))};
  });
}

weft_status weft_scope_set(weft_scope* scope, const char* name,
                           const weft_tensor* value) {
  return Guard([&] {
    Required(scope, "the scope")
        ->value->Set(Required(name, "the name"),
                     Required(value, "the value")->value);
  });
}

void weft_scope_free(weft_scope* scope) { delete scope; }

weft_status weft_executor_create(const weft_program* program, weft_scope* scope,
                                 const weft_executor_options* options,
                                 weft_executor** executor) {
  return Guard([&] {
    weft_executor*& result = Result(executor);
    const std::shared_ptr<Scope>& shared = Required(scope, "the scope")->value;
    ParallelExecutor opened(Required(program, "the program")->value, *shared,
                            Converted(OptionsOf(options, kFirstSize)));
    result = new weft_executor{shared, std::move(opened)};
  });
}

weft_status weft_executor_run(weft_executor* executor, const weft_feed* feeds,
                              size_t num_feeds, const char* const* fetches,
                              size_t num_fetches, weft_step** step) {
  return Guard([&] {
    if (step) *step = nullptr;
    std::promise<std::vector<Tensor>> results;
    auto ended = std::make_unique<weft_step>(results.get_future());
    results.set_value(Required(executor, "the executor")
                          ->value.Run(FeedsOf(feeds, num_feeds),
                                      FetchesOf(fetches, num_fetches)));
    if (step) *step = ended.release();
  });
}

weft_status weft_executor_start(weft_executor* executor, const weft_feed* feeds,
                                size_t num_feeds, const char* const* fetches,
                                size_t num_fetches, weft_step** step) {
  return Guard([&] {
    weft_step*& result = Result(step);
    auto queued = std::make_unique<weft_step>();
    queued->feeds = FeedsOf(feeds, num_feeds);
    queued->results =
        Required(executor, "the executor")
            ->value.RunAsync(queued->feeds, FetchesOf(fetches, num_fetches),
                             {.cancel = queued->stop.get_token()});
    result = queued.release();
  });
}

void weft_executor_free(weft_executor* executor) { delete executor; }

void weft_step_cancel(weft_step* step) {
  if (step) step->stop.request_stop();
}

int weft_step_has_ended(const weft_step* step) {
  return step && step->results.wait_for(std::chrono::seconds(0)) ==
                     std::future_status::ready;
}

weft_status weft_step_wait(const weft_step* step) {
  return Guard([&] { Required(step, "the step")->results.get(); });
}

weft_status weft_step_result(const weft_step* step, size_t index,
                             weft_tensor** result) {
  return Guard([&] {
    weft_tensor*& tensor = Result(result);
    const std::vector<Tensor>& results =
        Required(step, "the step")->results.get();
    if (index >= results.size()) {
      Fail(ErrorCode::kNotFound, "there is no result ", index,
           "; the step has ", results.size());
    }
    tensor = new weft_tensor{results[index].ToDense()};
  });
}

void weft_step_free(weft_step* step) {
  if (step) step->results.wait();
  delete step;
}

}  // extern "C"
}  // namespace weft::c_api
