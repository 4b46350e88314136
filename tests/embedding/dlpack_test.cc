#include "weft/framework/dlpack.h"

#include <dlpack/dlpack.h>

#include <array>

#include "weft/tests/integration/known_faults.h"

namespace weft::known_faults {
namespace {

using enum ErrorCode;
using ::testing::ElementsAre;

// Another library's float32[2, 1, 3], which starts one element into its buffer.
template <typename Managed>
struct Foreign {
  Foreign() {
    if constexpr (requires { managed.version; }) managed.version = {1, 0};
    managed.manager_ctx = this;
    managed.deleter = [](Managed* self) {
      ++static_cast<Foreign*>(self->manager_ctx)->deletions;
    };
    managed.dl_tensor = {data.data(),       {kDLCPU, 0},  3,
                         {kDLFloat, 32, 1}, shape.data(), strides.data(),
                         sizeof(float)};
  }

  std::array<float, 7> data = {0, 1, 2, 3, 4, 5, 6};
  std::array<int64_t, 3> shape = {2, 1, 3};
  std::array<int64_t, 3> strides = {3, 99, 1};
  Managed managed = {.dl_tensor = {.device = {kDLCPU, 0}}};
  int deletions = 0;
};

template <typename Managed>
class DLPackTest : public ::testing::Test {};
using Versions = ::testing::Types<DLManagedTensorVersioned, DLManagedTensor>;
TYPED_TEST_SUITE(DLPackTest, Versions);

TYPED_TEST(DLPackTest, LendsItsMemoryUntilTheLastCopyEnds) {
  Foreign<TypeParam> foreign;
  Scope scope;
  ParallelExecutor executor(
      ParseProgram("weft 1\ninput x: float32[n, 1, 3]\ny = Neg(x)\noutput y"),
      scope, OptionsFor(Backend::kCpu, 2));
  TensorMap feeds = {{"x", FromDLPack(&foreign.managed)}};
  EXPECT_EQ(feeds["x"].data(), &foreign.data[1]);
  foreign.data[6] = 60;
  EXPECT_EQ(executor.Run(feeds)[0],
            Tensor::Of<float>({2, 1, 3}, {-1, -2, -3, -4, -5, -60}));
  EXPECT_EQ(foreign.deletions, 0);
  feeds.clear();
  EXPECT_EQ(foreign.deletions, 1);
}

TYPED_TEST(DLPackTest, TakesNoStridesNoElementsAndNoDeleter) {
  Foreign<TypeParam> foreign;
  foreign.managed.dl_tensor.strides = nullptr;
  EXPECT_EQ(FromDLPack(&foreign.managed).size(), 6);
  foreign.shape[0] = 0;
  foreign.managed.dl_tensor.data = nullptr;
  EXPECT_THAT(FromDLPack(&foreign.managed).shape(), ElementsAre(0, 1, 3));
  EXPECT_EQ(foreign.deletions, 2);
  foreign.managed.deleter = nullptr;
  EXPECT_EQ(FromDLPack(&foreign.managed).size(), 0);
}

TYPED_TEST(DLPackTest, WhatIsRefusedStaysTheCallers) {
  const auto expect = [](ErrorCode code, const std::string& message,
                         const std::function<void(DLTensor&)>& spoil) {
    Foreign<TypeParam> foreign;
    spoil(foreign.managed.dl_tensor);
    EXPECT_THAT([&] { FromDLPack(&foreign.managed); },
                ThrowsError(code, message));
    EXPECT_EQ(foreign.deletions, 0);
  };
  expect(kUnsupported, "host memory",
         [](DLTensor& t) { t.device.device_type = kDLCUDA; });
  expect(kUnsupported, "make it contiguous",
         [](DLTensor& t) { t.strides[0] = 0; });
  expect(kUnsupported, "no type",
         [](DLTensor& t) { t.dtype = {kDLComplex, 64, 1}; });
  expect(kUnsupported, "4 lanes", [](DLTensor& t) { t.dtype.lanes = 4; });
  expect(kUnsupported, "not aligned", [](DLTensor& t) { t.byte_offset = 1; });
  expect(kInvalidArgument, "negative", [](DLTensor& t) { t.shape[0] = -1; });
  expect(kInvalidArgument, "axes", [](DLTensor& t) { t.ndim = -1; });
  expect(kInvalidArgument, "null", [](DLTensor& t) { t.data = nullptr; });
}

TEST(DLPack, RefusesALaterMajorVersion) {
  Foreign<DLManagedTensorVersioned> foreign;
  foreign.managed.version.major = 2;
  EXPECT_THAT([&] { FromDLPack(&foreign.managed); },
              ThrowsError(kUnsupported, "version 2"));
}

TEST(DLPack, ExportsEachTypeUnderItsCodeAndOutlivesTheTensor) {
  using enum DataType;
  const std::vector<std::tuple<DataType, int, int>> types = {
      {kInt8, 0, 8},     {kInt32, 0, 32},    {kInt64, 0, 64},
      {kUint8, 1, 8},    {kFloat16, 2, 16},  {kFloat32, 2, 32},
      {kFloat64, 2, 64}, {kBfloat16, 4, 16}, {kBool, 6, 8}};
  for (const auto& [dtype, code, bits] : types) {
    const TensorType type{dtype, {2, 3, 4}};
    DLManagedTensorVersioned* managed = ToDLPack(Tensor::Filled(type, 1));
    const DLTensor& tensor = managed->dl_tensor;
    EXPECT_EQ(tensor.dtype.code, code);
    EXPECT_EQ(tensor.dtype.bits, bits);
    EXPECT_THAT(std::span(tensor.strides, tensor.ndim), ElementsAre(12, 4, 1));
    EXPECT_EQ(FromDLPack(managed), Tensor::Filled(type, 1));
  }
  const Tensor scalar = Scalar(3);
  EXPECT_EQ(FromDLPack(ToUnversionedDLPack(scalar)).data(), scalar.data());
  EXPECT_THAT([] { ToDLPack(Floats({1}).WithRows({{3}, 5})); },
              ThrowsError(kUnsupported, "only dense"));
}

}  // namespace
}  // namespace weft::known_faults
