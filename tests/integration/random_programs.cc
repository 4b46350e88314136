#include "weft/tests/integration/random_programs.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "weft/framework/core/interpreter.h"
#include "weft/framework/io/text_format.h"
#include "weft/framework/parallel_executor.h"
#include "weft/tests/integration/program_generator.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

constexpr std::chrono::seconds kPatience(60);

ExecutorOptions RandomSetting(Dice& dice, const OpRegistry& ops,
                              uint64_t seed) {
  return {
      .devices = ParsePlaces(
          dice.Among({"cpu:0", "cpu:0-1", "cpu:0-1", "cpu:0-2", "cpu:0-2",
                      "cpu:0-7", "sim:0", "sim:0-1", "sim:0-1", "sim:0-2",
                      "sim:0-2", "sim:0-7", "cpu:0,sim:0", "cpu:0-1,sim:0-1"})),
      .threads = 1 + dice.Below(3),
      .reduce =
          dice.Among({ReduceStrategy::kAllReduce, ReduceStrategy::kReduce}),
      .bucket_bytes = dice.Among<size_t>({0, 4096, 1 << 20}),
      .seed = seed,
      .ops = ops,
  };
}

// Gives each process devices, and returns how many all have.
int SpreadOver(const std::shared_ptr<ProcessGroup>& group, Dice& dice,
               ExecutorOptions& options) {
  const bool on_cpus = dice.OneIn(2);
  size_t total = 0;
  for (int rank = 0; rank < group->size(); ++rank) {
    const std::vector<Place> devices = ParsePlaces(
        on_cpus ? dice.Among({"cpu:0", "cpu:0", "cpu:0-1", "cpu:0-2"})
                : dice.Among({"sim:0", "sim:0-1", "cpu:0", "cpu:0,sim:0"}));
    if (rank == group->rank()) options.devices = devices;
    total += devices.size();
  }
  options.processes = group;
  options.timeout = kPatience;
  return static_cast<int>(total);
}

// Spoils the rows that other processes read.
TensorMap WithLocalRowsOnly(TensorMap feeds, const ParallelExecutor& executor,
                            int64_t rows) {
  for (auto& [name, feed] : feeds) {
    if (name == "vector0" || name == "sparse0") continue;
    auto [first, end] = executor.LocalRows(rows);
    for (const std::vector<int64_t>& level : feed.lod()) {
      first = level[first];
      end = level[end];
    }
    const int axis = name == "columns0" ? 1 : 0;
    const int64_t inner =
        NumElements(std::span(feed.shape()).subspan(axis + 1));
    feed = feed.Clone();
    const size_t bytes = SizeOf(feed.dtype());
    for (int64_t k = 0; k < feed.size(); ++k) {
      const int64_t row = k / inner % feed.shape()[axis];
      if (row >= first && row < end) continue;
      std::memset(static_cast<char*>(feed.data()) + k * bytes, 0x7f, bytes);
    }
  }
  return feeds;
}

// The second step shows what the first left behind. It mostly has the same
// batch size, and so the same plan. On sim it is then replayed, on feeds that
// the first uploaded.
void ExpectTheInterpretersAnswers(Dice& dice, const GeneratedProgram& generated,
                                  const ExecutorOptions& options) {
  const Program& program = generated.program;
  Scope reference;
  Scope scope;
  ParallelExecutor executor(program, scope, options);
  const int64_t first = dice.Among({1, 2, 3, 5, 9});
  const int64_t second = dice.OneIn(4) ? 4 : first;
  const TensorMap steps[] = {generated.feeds(first), generated.feeds(second)};
  const TensorMap own[] = {WithLocalRowsOnly(steps[0], executor, first),
                           WithLocalRowsOnly(steps[1], executor, second)};
  for (int step = 0; step < 2; ++step) {
    const int64_t rows = step == 0 ? first : second;
    const std::vector<Tensor> expected =
        Interpret(program, options.ops, reference, steps[step]);
    const std::vector<Tensor> actual =
        executor.Run(own[step], {}, {.next_feeds = &own[1]});
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_THAT(actual[i].ToDense(), TensorNear(expected[i], 1e-6))
          << program.outputs()[i] << " with " << rows << " rows";
      EXPECT_EQ(actual[i].lod(), expected[i].lod()) << program.outputs()[i];
    }
  }
  executor.BroadcastPersistents();
  for (const std::string& name : reference.Names()) {
    ASSERT_THAT(scope.Get(name), TensorNear(reference.Get(name), 1e-6)) << name;
  }
}

bool FailedAnywhere(ProcessGroup* group) {
  const bool failed = ::testing::Test::HasFailure();
  if (group == nullptr) return failed;
  const std::vector<std::string> marks =
      group->Meet("going on", failed ? "x" : "", kPatience);
  return !Join(marks, "").empty();
}

uint64_t FromEnvironment(const char* name, uint64_t fallback) {
  const char* value = std::getenv(name);
  return value == nullptr ? fallback : std::stoull(value);
}

// Without the persistents' values, which run to pages.
std::string Outline(const Program& program) {
  Program outline;
  for (const Input& input : program.inputs()) outline.AddInput(input);
  for (Persistent persistent : program.persistents()) {
    persistent.initial = Tensor::Filled(persistent.initial.type(), 0);
    outline.AddPersistent(persistent);
  }
  for (const Op& op : program.ops()) outline.AddOp(op);
  for (const std::string& name : program.outputs()) outline.AddOutput(name);
  return PrintProgram(outline);
}

}  // namespace

void TryRandomPrograms(uint64_t count,
                       const std::shared_ptr<ProcessGroup>& group) {
  const OpRegistry ops = BuiltinOps();
  const uint64_t first = FromEnvironment("WEFT_FIRST_SEED", 0);
  const uint64_t end = first + FromEnvironment("WEFT_PROGRAMS", count);
  for (uint64_t seed = first; seed < end; ++seed) {
    Dice dice(seed);
    ExecutorOptions options = RandomSetting(dice, ops, seed);
    const int devices = group ? SpreadOver(group, dice, options)
                              : static_cast<int>(options.devices.size());
    const GeneratedProgram generated = GenerateProgram(dice, devices);
    EXPECT_NO_THROW(ExpectTheInterpretersAnswers(dice, generated, options));
    ASSERT_FALSE(FailedAnywhere(group.get())) << StrCat(
        "WEFT_FIRST_SEED=", seed, " on ", Join(options.devices), ", ",
        options.reduce == ReduceStrategy::kReduce ? "reduce" : "all_reduce",
        ", buckets of ", options.bucket_bytes, ":\n",
        Outline(generated.program));
  }
}

}  // namespace weft
