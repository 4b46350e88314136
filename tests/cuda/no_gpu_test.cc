// A machine without a GPU runs on its CPU, and says why it cannot do more.

#include <string>

#include "weft/framework/parallel_executor.h"
#include "weft/platform/backends.h"
#include "weft/platform/cuda/backend.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

using ::testing::AnyOf;
using ::testing::ElementsAre;
using ::testing::StartsWith;

std::string WhyNoGpu() {
  try {
    cuda::DescribeGpus();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kUnavailable);
    return error.what();
  }
  return "there is a GPU";
}

TEST(NoGpu, TheReasonNamesWhatIsMissing) {
  EXPECT_THAT(WhyNoGpu(), AnyOf("weft was built without CUDA",
                                "no NVIDIA driver is installed",
                                "the NVIDIA driver shows no GPU",
                                StartsWith("the NVIDIA driver supports CUDA")));
}

TEST(NoGpu, EveryIndexIsUnavailable) {
  for (const int index : {0, 1, 1000}) {
    EXPECT_THAT(
        [&] { cuda::OpenDevice(index); },
        ThrowsError(ErrorCode::kUnavailable,
                    StrCat("cuda:", index, " is unavailable: ", WhyNoGpu())));
  }
}

TEST(NoGpu, AnExecutorRefusesCudaAndDefaultsToTheCpu) {
  Program program;
  program.AddInput({"x", DataType::kFloat32, {"batch"}});
  program.AddOp({"Neg", {"x"}, {"y"}});
  program.AddOutput("y");
  Scope scope;
  EXPECT_THAT(
      [&] {
        const ParallelExecutor executor(
            program, scope, {.devices = ParsePlaces("cpu:0,cuda:0")});
      },
      ThrowsError(ErrorCode::kUnavailable, "cuda:0 is unavailable"));

  EXPECT_THAT(DefaultPlaces(), ElementsAre(Place{Backend::kCpu, 0}));
  ParallelExecutor executor(program, scope);
  EXPECT_THAT(executor.Run({{"x", Tensor::Of<float>({2}, {1, -2})}})[0],
              TensorNear(Tensor::Of<float>({2}, {-1, 2}), 0));
}

}  // namespace
}  // namespace weft
