// No tolerance on a step's results is both tight and safe: Adam turns rounding
// in a gradient that is nearly zero into a whole update, and a ReLU's gradient
// jumps. So results that disagree are only a suspicion. The step is then taken
// again with every op's outputs fetched, and each op is judged on its own, by
// interpreting it on the inputs that it really had.

#include "weft/framework/verify.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <random>
#include <set>
#include <utility>

#include "weft/framework/core/arguments.h"
#include "weft/framework/core/interpreter.h"
#include "weft/framework/core/random_state.h"

namespace weft {
namespace {

using Setting = VerifyReport::Setting;
using Difference = VerifyReport::Difference;

constexpr uint64_t kSimSeeds = 3;

// What summing in another order may cost, relative to a tensor's largest
// element.
double Tolerance(DataType dtype) {
  return dtype == DataType::kFloat64 ? 1e-10 : 1e-4;
}

// A few units in the last place.
double Resolution(DataType dtype) {
  return 4 * (dtype == DataType::kFloat64
                  ? std::numeric_limits<double>::epsilon()
                  : std::numeric_limits<float>::epsilon());
}

// Both look at finite numbers only.
double Distance(const Tensor& a, const Tensor& b) {
  const auto left = a.ToVector<double>();
  const auto right = b.ToVector<double>();
  double most = 0;
  for (size_t i = 0; i < std::min(left.size(), right.size()); ++i) {
    const double distance = std::abs(left[i] - right[i]);
    if (std::isfinite(distance)) most = std::max(most, distance);
  }
  return most;
}

double Magnitude(const Tensor& tensor) {
  return Distance(tensor, Tensor::Filled(tensor.type(), 0));
}

// Says how they differ, if they do. Only floats are `allowed` anything.
std::optional<std::string> Compare(const Tensor& actual, const Tensor& expected,
                                   double allowed) {
  if (actual.type() != expected.type()) {
    return StrCat("it is ", actual.type(), ", not ", expected.type());
  }
  if (actual.lod() != expected.lod()) return "its sequences are not the same";
  return DispatchAll(
      actual.dtype(), [&]<typename T>(T) -> std::optional<std::string> {
        const auto got = actual.elements<T>();
        const auto want = expected.elements<T>();
        for (size_t i = 0; i < got.size(); ++i) {
          if (got[i] == want[i]) continue;
          if constexpr (!std::is_integral_v<T>) {
            if (std::isnan(+got[i]) && std::isnan(+want[i])) continue;
            if (std::abs(got[i] - want[i]) <= allowed) continue;
          }
          return StrCat("element ", i, " is ", +got[i], ", not ", +want[i]);
        }
        return std::nullopt;
      });
}

// With each float off by up to the tolerance.
TensorMap Disturbed(TensorMap tensors) {
  std::mt19937_64 random(0);
  for (auto& [name, tensor] : tensors) {
    if (!IsFloat(tensor.dtype())) continue;
    const double most = Tolerance(tensor.dtype());
    std::uniform_real_distribution<double> factor(1 - most, 1 + most);
    tensor = tensor.Clone();
    Dispatch<float, double>(tensor.dtype(), [&]<typename T>(T) {
      for (T& element : tensor.elements<T>()) element *= factor(random);
    });
  }
  return tensors;
}

Tensor Shifted(const Tensor& tensor, double by) {
  Tensor shifted = tensor.Clone();
  Dispatch<float, double>(tensor.dtype(), [&]<typename T>(T) {
    for (T& element : shifted.elements<T>()) element += static_cast<T>(by);
  });
  return shifted;
}

// `expected`, with each element moved towards the actual one, but no further
// than `bound` has it.
Tensor MovedTowards(const Tensor& actual, const Tensor& expected,
                    const Tensor& bound) {
  Tensor moved = expected.Clone();
  Dispatch<float, double>(moved.dtype(), [&]<typename T>(T) {
    const auto elements = moved.elements<T>();
    for (size_t i = 0; i < elements.size(); ++i) {
      const T wanted = actual.elements<T>()[i];
      const T limit = bound.elements<T>()[i];
      T& element = elements[i];
      if (wanted > element && limit > element) {
        element = std::min(wanted, limit);
      } else if (wanted < element && limit < element) {
        element = std::max(wanted, limit);
      }
    }
  });
  return moved;
}

// The ops of a program that some results need, with each output under a name of
// its own so that all can be fetched. A variable's last value keeps its name.
struct Trace {
  Trace(const Program& source, const std::vector<std::string>& results) {
    std::set<std::string> needed(results.begin(), results.end());
    std::map<std::string, const Op*> last_writers;
    for (size_t i = source.ops().size(); i-- > 0;) {
      const Op& op = source.ops()[i];
      size_t uses = 0;
      for (const std::string& name : op.outputs) {
        last_writers.emplace(name, &op);
        uses += name.empty() ? 0 : needed.erase(name);
      }
      if (uses == 0) continue;
      needed.insert(op.inputs.begin(), op.inputs.end());
      originals.push_back(&op);
    }
    std::ranges::reverse(originals);

    for (const Input& input : source.inputs()) program.AddInput(input);
    for (const Persistent& persistent : source.persistents()) {
      program.AddPersistent(persistent);
    }
    std::map<std::string, std::string> renamed;
    for (const Op* original : originals) {
      Op op = *original;
      for (std::string& name : op.inputs) {
        if (renamed.contains(name)) name = renamed[name];
      }
      for (std::string& name : op.outputs) {
        if (name.empty()) continue;
        std::string own = name;
        if (last_writers[name] != original) {
          own = source.UnusedName(StrCat(name, '@', outputs.size(), '@'));
        }
        name = renamed[name] = outputs.emplace_back(own);
      }
      program.AddOp(std::move(op));
    }
  }

  Program program;
  std::vector<const Op*> originals;  // For each of its ops.
  std::vector<std::string> outputs;  // Of all of them.
};

std::vector<std::string> WithUpdates(const Program& program,
                                     std::vector<std::string> names) {
  std::set<std::string_view> written;
  for (const Op& op : program.ops()) {
    written.insert(op.outputs.begin(), op.outputs.end());
  }
  for (const Persistent& persistent : program.persistents()) {
    if (written.contains(persistent.name)) names.push_back(persistent.name);
  }
  return names;
}

class Checker {
 public:
  Checker(const Program& program, const TensorMap& feeds,
          const std::vector<std::string>& fetches, const VerifyOptions& options)
      : program_(program),
        feeds_(feeds),
        fetches_(fetches),
        options_(options),
        results_(WithUpdates(program, fetches)),
        trace_(program, results_) {
    for (const Persistent& persistent : program.persistents()) {
      initial_[persistent.name] = persistent.initial;
    }
    Scope scope;
    expected_ = Named(results_, Interpret(trace_.program, options.executor.ops,
                                          scope, feeds, results_));
  }

  std::optional<Difference> Check(const Setting& setting) const {
    const TensorMap actual = TakeStep(setting, program_, fetches_);
    if (!CompareResults(actual, expected_)) return std::nullopt;

    const TensorMap traced = TakeStep(setting, trace_.program, trace_.outputs);
    TensorMap values = initial_;
    for (const auto& [name, feed] : feeds_) values[name] = feed.ToDense();
    for (size_t op = 0; op < trace_.originals.size(); ++op) {
      if (auto difference = CheckOp(op, values, traced)) return difference;
      for (const std::string& name : trace_.program.ops()[op].outputs) {
        if (!name.empty()) values[name] = traced.at(name);
      }
    }
    // Fetching everything changes the plan, and may have hidden the fault.
    if (!CompareResults(actual, values)) return std::nullopt;
    return CompareResults(actual, WithRoundedUpdates(actual, values));
  }

 private:
  static TensorMap Named(const std::vector<std::string>& names,
                         const std::vector<Tensor>& tensors) {
    TensorMap named;
    for (size_t i = 0; i < names.size(); ++i) {
      named[names[i]] = tensors[i].ToDense();
    }
    return named;
  }

  // Returns the fetches, and the persistents as the step leaves them.
  TensorMap TakeStep(const Setting& setting, const Program& program,
                     const std::vector<std::string>& fetches) const {
    ExecutorOptions options = options_.executor;
    options.devices = setting.devices;
    options.reduce = setting.reduce;
    options.seed = setting.seed;
    Scope scope;
    ParallelExecutor executor(program, scope, std::move(options));
    TensorMap values = Named(fetches, executor.Run(feeds_, fetches));
    executor.BroadcastPersistents();
    for (const std::string& name : results_) {
      if (scope.Has(name)) values[name] = scope.Get(name);
    }
    return values;
  }

  // An update is small beside the value that it is made to, so a persistent is
  // held to the size of its change.
  std::optional<std::string> CompareResult(const std::string& name,
                                           const Tensor& actual,
                                           const Tensor& expected) const {
    const auto before = initial_.find(name);
    const double size = Magnitude(expected);
    const double change =
        before == initial_.end() ? size : Distance(expected, before->second);
    return Compare(actual, expected,
                   Tolerance(expected.dtype()) * change +
                       Resolution(expected.dtype()) * size);
  }

  // Blames the op that writes the first result to differ.
  std::optional<Difference> CompareResults(const TensorMap& actual,
                                           const TensorMap& expected) const {
    std::map<std::string, std::string> details;
    for (const std::string& name : results_) {
      if (auto detail =
              CompareResult(name, actual.at(name), expected.at(name))) {
        details[name] = *detail;
      }
    }
    if (details.empty()) return std::nullopt;
    for (size_t op = 0; op < trace_.originals.size(); ++op) {
      for (const std::string& name : trace_.program.ops()[op].outputs) {
        if (!details.contains(name)) continue;
        return Difference{
            {}, ToString(*trace_.originals[op]), name, details[name]};
      }
    }
    return Difference{
        {}, "a fetch", details.begin()->first, details.begin()->second};
  }

  static TensorMap InputsOf(const Op& op, const TensorMap& values) {
    TensorMap inputs;
    for (const std::string& name : op.inputs) {
      if (!name.empty()) inputs[name] = values.at(name);
    }
    return inputs;
  }

  TensorMap InterpretAlone(const Op& op, const TensorMap& inputs) const {
    Program alone;
    for (const auto& [name, input] : inputs) {
      alone.AddInput(
          {name, input.dtype(), {input.shape().begin(), input.shape().end()}});
    }
    alone.AddOp(op);
    for (const std::string& name : op.outputs) {
      if (!name.empty()) alone.AddOutput(name);
    }
    Scope scope;
    return Named(alone.outputs(),
                 Interpret(alone, options_.executor.ops, scope, inputs));
  }

  // If `op` updates a float persistent: the inputs of that type which the step
  // computes, as it does a gradient.
  std::vector<std::string> GradientsOf(const Op& op,
                                       const TensorMap& values) const {
    if (op.outputs.empty() || !initial_.contains(op.outputs[0])) return {};
    const TensorType& type = initial_.at(op.outputs[0]).type();
    if (type.dtype != DataType::kFloat32 && type.dtype != DataType::kFloat64) {
      return {};
    }
    std::vector<std::string> gradients = op.inputs;
    std::erase_if(gradients, [&](const std::string& name) {
      return name.empty() || initial_.contains(name) ||
             values.at(name).type() != type;
    });
    return gradients;
  }

  // The two plans also round differently, since ops whose results are fetched
  // share fewer kernels. So each element of an update may be whatever a
  // gradient within the tolerance makes of it. One that is all rounding is
  // measured by the largest.
  TensorMap WithRoundedUpdates(const TensorMap& actual,
                               const TensorMap& values) const {
    double largest = 0;
    for (const Op& op : trace_.program.ops()) {
      for (const std::string& name : GradientsOf(op, values)) {
        largest = std::max(largest, Magnitude(values.at(name)));
      }
    }
    TensorMap current = values;  // As each op finds them.
    for (const auto& [name, initial] : initial_) current[name] = initial;
    TensorMap rounded = values;
    for (const Op& op : trace_.program.ops()) {
      TensorMap inputs = InputsOf(op, current);
      for (const std::string& name : op.outputs) {
        if (!name.empty()) current[name] = values.at(name);
      }
      const std::vector<std::string> gradients = GradientsOf(op, values);
      if (gradients.empty()) continue;
      for (const double sign : {-1, 1}) {
        for (const std::string& name : gradients) {
          const Tensor& gradient = values.at(name);
          const DataType dtype = gradient.dtype();
          inputs[name] =
              Shifted(gradient, sign * (Tolerance(dtype) * Magnitude(gradient) +
                                        Resolution(dtype) * largest));
        }
        for (const auto& [name, bound] : InterpretAlone(op, inputs)) {
          if (!actual.contains(name) ||
              actual.at(name).type() != bound.type() ||
              bound.dtype() != values.at(gradients[0]).dtype()) {
            continue;
          }
          rounded[name] = MovedTowards(actual.at(name), rounded[name], bound);
        }
      }
    }
    return rounded;
  }

  std::optional<Difference> CheckOp(size_t index, const TensorMap& values,
                                    const TensorMap& traced) const {
    const Op& op = trace_.program.ops()[index];
    const TensorMap inputs = InputsOf(op, values);
    const TensorMap outputs = InterpretAlone(op, inputs);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      const std::string& name = op.outputs[i];
      if (name.empty()) continue;
      const Tensor& expected = outputs.at(name);
      if (traced.at(name) == expected) continue;
      double allowed = Tolerance(expected.dtype()) * Magnitude(expected);
      if (!Compare(traced.at(name), expected, allowed)) continue;
      // Where terms cancel, rounding is large beside their sum. So is the
      // effect of disturbing them.
      allowed +=
          Distance(InterpretAlone(op, Disturbed(inputs)).at(name), expected);
      if (auto detail = Compare(traced.at(name), expected, allowed)) {
        const Op& original = *trace_.originals[index];
        return Difference{{}, ToString(original), original.outputs[i], *detail};
      }
    }
    return std::nullopt;
  }

  const Program& program_;
  const TensorMap& feeds_;
  const std::vector<std::string>& fetches_;
  const VerifyOptions& options_;
  const std::vector<std::string> results_;
  const Trace trace_;
  TensorMap initial_;
  TensorMap expected_;
};

std::vector<std::vector<Place>> DeviceLists(const Program& program) {
  int highest = 0;
  for (const Op& op : program.ops()) {
    highest = std::max(highest, op.device.value_or(0));
  }
  for (const Persistent& persistent : program.persistents()) {
    highest = std::max(highest, persistent.device.value_or(0));
  }
  std::vector<std::vector<Place>> lists;
  for (const int last : {0, 1, 2, std::max(7, highest)}) {
    if (last < highest) continue;
    for (const char* backend : {"cpu", "sim"}) {
      lists.push_back(ParsePlaces(StrCat(backend, ":0-", last)));
    }
  }
  return lists;
}

std::vector<Setting> Settings(const Program& program,
                              const VerifyOptions& options) {
  const std::vector<Place>& given = options.executor.devices;
  std::vector<Setting> settings;
  for (const std::vector<Place>& devices :
       given.empty() ? DeviceLists(program) : std::vector(1, given)) {
    const bool seeded =
        std::ranges::count(devices, Backend::kSim, &Place::backend) > 0;
    for (const ReduceStrategy strategy : options.strategies) {
      for (uint64_t i = 0; i < (seeded ? kSimSeeds : 1); ++i) {
        settings.push_back({devices, strategy, options.executor.seed + i});
      }
    }
  }
  return settings;
}

}  // namespace

std::string ToString(const Setting& setting) {
  return StrCat(
      Join(setting.devices, ","), " with ",
      setting.reduce == ReduceStrategy::kReduce ? "reduce" : "all_reduce",
      " and seed ", setting.seed);
}

std::string ToString(const Difference& difference) {
  return StrCat(difference.op, " gives another ", Quoted(difference.variable),
                " than the interpreter does, on ", difference.setting, ": ",
                difference.detail);
}

VerifyReport Verify(const Program& program, const TensorMap& feeds,
                    const std::vector<std::string>& fetches,
                    const VerifyOptions& options) {
  if (options.strategies.empty()) {
    Fail(ErrorCode::kInvalidArgument, "at least one strategy is needed");
  }
  CheckArguments(program, feeds, fetches);
  // Before the trace drops any op, since keys tell ops apart by position.
  const Program keyed = WithRandomState(program, options.executor.ops);
  const Checker checker(keyed, feeds,
                        fetches.empty() ? program.outputs() : fetches, options);
  VerifyReport report;
  for (const Setting& setting : Settings(program, options)) {
    try {
      report.difference = checker.Check(setting);
    } catch (...) {
      RethrowWithContext(StrCat("on ", setting));
    }
    if (report.difference) {
      report.difference->setting = setting;
      break;
    }
    report.agreed.push_back(setting);
    if (options.on_agreement) options.on_agreement(setting);
  }
  return report;
}

}  // namespace weft
