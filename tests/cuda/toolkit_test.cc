// What a build with CUDA can show about itself without a GPU.

#include <set>
#include <string>

#include "weft/framework/parallel_executor.h"
#include "weft/platform/cuda/blas.h"
#include "weft/platform/cuda/library.h"
#include "weft/platform/cuda/nccl_api.h"
#include "weft/tests/framework/training/fixture_training.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

using ::testing::IsSupersetOf;

PlanReport Plan(const Training& training, const Program& program,
                const std::string& devices) {
  const TensorMap feeds = {
      {"x", Tensor::Filled({DataType::kFloat32, {16, 1, 28, 28}}, 0)},
      {training.labels, Tensor::Filled({DataType::kInt64, {16}}, 0)}};
  return ExplainPlan(program, {.devices = ParsePlaces(devices)}, feeds);
}

TEST(Toolkit, EveryOpThatTheMlpRunsHasAKernel) {
  std::set<std::string> types;
  for (const FixtureCase& fixture : AllFixtureCases()) {
    if (fixture.model != "mlp") continue;
    const Training training = MakeFixtureTraining(fixture);
    for (const Program* program : {&training.program, &training.evaluation}) {
      for (const char* devices : {"cuda:0", "cuda:0-2"}) {
        for (const auto& handle : Plan(training, *program, devices).handles) {
          if (handle.kind == "compute") types.insert(handle.type);
        }
      }
    }
  }
  EXPECT_THAT(types, IsSupersetOf({"weft.MatMul", "weft.Nll", "weft.Sgd",
                                   "weft.Momentum", "weft.Adam", "Sqrt"}));
  const OpRegistry ops = BuiltinOps();
  for (const std::string& type : types) {
    ASSERT_NE(ops.Find(type), nullptr) << type;
    EXPECT_TRUE(ops.Find(type)->cuda) << type;
  }
}

TEST(Toolkit, AnOpWithoutAKernelIsRefusedByName) {
  const Training training = MakeFixtureTraining({.model = "cnn"});
  EXPECT_THAT([&] { Plan(training, training.program, "cuda:0"); },
              ThrowsError(ErrorCode::kUnsupported, "Conv"));
}

TEST(Toolkit, TheRealLibrariesHaveEveryFunction) {
  EXPECT_NO_THROW(cuda::Blas::Load());
  const cuda::NcclApi* nccl = cuda::NcclApi::Load();
  ASSERT_NE(nccl, nullptr);
  EXPECT_THAT([&] { nccl->Check(ncclInvalidUsage, "this"); },
              ThrowsError(ErrorCode::kFailed, "this failed: invalid usage"));
}

TEST(Toolkit, AMissingLibraryOrFunctionIsNoCrash) {
  EXPECT_FALSE(cuda::Library::Open("libweft_absent.so.1"));
  EXPECT_THAT([] { cuda::Library::Open("libm.so.6")->Find<void()>("absent"); },
              ThrowsError(ErrorCode::kUnavailable, "it has no absent"));
}

}  // namespace
}  // namespace weft
