// Devices, streams and events on a real GPU.

#include <cuda_runtime_api.h>

#include <atomic>
#include <cmath>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

#include "weft/platform/cuda/backend.h"
#include "weft/platform/cuda/stream.h"
#include "weft/tests/cuda/gpu_memory.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

int CountGpus() { return static_cast<int>(cuda::DescribeGpus().size()); }

// Holds up a stream for as long as it lives.
class Gate {
 public:
  explicit Gate(Stream& stream) : stream_(cuda::CudaStream::From(&stream)) {
    const auto hold = [](void* open) {
      while (!*static_cast<std::atomic<bool>*>(open)) std::this_thread::yield();
    };
    EXPECT_EQ(cudaLaunchHostFunc(stream_.handle(), hold, &open_), cudaSuccess);
  }

  ~Gate() {
    open_ = true;
    EXPECT_EQ(cudaStreamSynchronize(stream_.handle()), cudaSuccess);
  }

 private:
  cuda::CudaStream& stream_;
  std::atomic<bool> open_ = false;
};

class GpuDevice : public ::testing::Test {
 protected:
  Tensor Accumulated(const Tensor& a, const Tensor& b, Reduction reduction) {
    const Buffer into = Upload(*device_, a);
    const Buffer term = Upload(*device_, b);
    stream_->Accumulate(into.data(), term.data(), a.size(), a.dtype(),
                        reduction);
    Finish(*stream_);
    return Download(*device_, into, a.type());
  }

  std::shared_ptr<Device> device_ = cuda::OpenDevice(0);
  std::unique_ptr<Stream> stream_ = device_->NewStream();
  Tensor data_ = RandomTensor({DataType::kFloat32, {1 << 20}}, 1);
};

TEST_F(GpuDevice, AnIndexPastTheLastIsUnavailable) {
  EXPECT_THAT([] { cuda::OpenDevice(CountGpus()); },
              ThrowsError(ErrorCode::kUnavailable,
                          StrCat("the last GPU is cuda:", CountGpus() - 1)));
}

TEST_F(GpuDevice, RunningOutOfMemoryIsAnErrorThatPasses) {
  EXPECT_THAT([&] { device_->allocator().Allocate(size_t{1} << 50); },
              ThrowsError(ErrorCode::kOutOfMemory,
                          "cuda:0: allocating 1125899906842624 bytes"));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_EQ(Download(*device_, Upload(*device_, data_), data_.type()), data_);
}

TEST_F(GpuDevice, MemoryIsAligned) {
  for (Allocator* allocator :
       {&device_->allocator(), &device_->staging_allocator()}) {
    const Buffer first(*allocator, 1);
    const Buffer second(*allocator, 1);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(first.data()) % kAlignment, 0);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(second.data()) % kAlignment, 0);
  }
}

TEST_F(GpuDevice, QueuesWithoutBlockingAndEventsOrderStreams) {
  const size_t bytes = data_.bytes();
  const Buffer source(device_->staging_allocator(), bytes);
  const Buffer target(device_->staging_allocator(), bytes);
  const Buffer middle = Upload(*device_, Tensor::Filled(data_.type(), 0));
  const auto other = device_->NewStream();
  const auto uploaded = stream_->NewEvent(/*timed=*/false);
  const auto downloaded = other->NewEvent(/*timed=*/false);
  EXPECT_TRUE(uploaded->Done());
  std::memcpy(source.data(), data_.data(), bytes);
  {
    const Gate gate(*stream_);
    stream_->Copy(middle.data(), source.data(), bytes);
    stream_->Record(*uploaded);
    other->Wait(*uploaded);
    other->Copy(target.data(), middle.data(), bytes);
    other->Record(*downloaded);
    EXPECT_FALSE(uploaded->Done());
    EXPECT_FALSE(downloaded->Done());
    EXPECT_NO_THROW(other->ThrowIfFailed());
  }
  Finish(*other);
  EXPECT_TRUE(downloaded->Done());
  EXPECT_EQ(Tensor::Borrow(data_.type(), target.data()), data_);
}

TEST_F(GpuDevice, TimedEventsMeasureWork) {
  const Buffer from = Upload(*device_, data_);
  const Buffer to(device_->allocator(), data_.bytes());
  const auto start = stream_->NewEvent(/*timed=*/true);
  const auto end = stream_->NewEvent(/*timed=*/true);
  stream_->Record(*start);
  stream_->Copy(to.data(), from.data(), data_.bytes());
  stream_->Record(*end);
  Finish(*stream_);
  EXPECT_GT(end->MillisecondsSince(*start), 0);
}

TEST_F(GpuDevice, AccumulatesEveryType) {
  const auto of = [](DataType dtype, const std::vector<int>& values) {
    return DispatchAll(dtype, [&]<typename T>(T) {
      return Tensor::Of<T>({4}, std::vector<T>(values.begin(), values.end()));
    });
  };
  for (const DataType dtype :
       {DataType::kFloat32, DataType::kFloat64, DataType::kInt64,
        DataType::kInt32, DataType::kInt8, DataType::kUint8, DataType::kBool}) {
    const Tensor a = of(dtype, {0, 7, 0, 100});
    const Tensor b = of(dtype, {0, 0, 5, 90});
    EXPECT_EQ(Accumulated(a, b, Reduction::kSum), of(dtype, {0, 7, 5, 190}));
    EXPECT_EQ(Accumulated(a, b, Reduction::kMin), of(dtype, {0, 0, 0, 90}));
    EXPECT_EQ(Accumulated(a, b, Reduction::kMax), of(dtype, {0, 7, 5, 100}));
  }
}

TEST_F(GpuDevice, NanWinsAMinimumOrMaximum) {
  const Tensor a = Tensor::Of<float>({2}, {NAN, 1});
  const Tensor b = Tensor::Of<float>({2}, {1, NAN});
  const Tensor nans = Tensor::Filled(a.type(), NAN);
  EXPECT_THAT(Accumulated(a, b, Reduction::kMin), TensorNear(nans));
  EXPECT_THAT(Accumulated(a, b, Reduction::kMax), TensorNear(nans));
}

TEST_F(GpuDevice, AccumulatesMoreThanOneGridHolds) {
  const TensorType type = {DataType::kInt32, {3'000'001}};
  EXPECT_EQ(Accumulated(Tensor::Filled(type, 2), Tensor::Filled(type, 3),
                        Reduction::kSum),
            Tensor::Filled(type, 5));
}

TEST_F(GpuDevice, RefusesHostCode) {
  EXPECT_THAT([&] { stream_->Launch("Custom", {}, [] {}); },
              ThrowsError(ErrorCode::kUnsupported, "Custom"));
}

TEST_F(GpuDevice, ServesAnyThread) {
  Tensor most;
  std::thread([&] {
    most = Accumulated(data_, data_, Reduction::kMax);
  }).join();
  EXPECT_EQ(most, data_);
}

TEST_F(GpuDevice, CopiesBetweenGpusAndKeepsTheCallersDevice) {
  if (CountGpus() < 2) GTEST_SKIP() << "needs two GPUs";
  const std::shared_ptr<Device> second = cuda::OpenDevice(1);
  const Buffer from = Upload(*second, data_);
  const Buffer to(device_->allocator(), data_.bytes());
  int current = -1;
  ASSERT_EQ(cudaGetDevice(&current), cudaSuccess);
  EXPECT_EQ(current, 0);

  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  stream_->Copy(to.data(), from.data(), data_.bytes());
  Finish(*stream_);
  EXPECT_EQ(
      Accumulated(Download(*device_, to, data_.type()), data_, Reduction::kMin),
      data_);
  ASSERT_EQ(cudaGetDevice(&current), cudaSuccess);
  EXPECT_EQ(current, 1);
  ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
}

}  // namespace
}  // namespace weft
