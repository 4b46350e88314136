#include <cstdint>
#include <future>
#include <memory>
#include <vector>

#include "weft/platform/backends.h"
#include "weft/platform/conformance/conformance.h"
#include "weft/platform/error.h"

namespace weft {
namespace {

constexpr int kThreads = 4;
constexpr int kRounds = 8;
constexpr size_t kImpossible = size_t{1} << 62;

// Holds blocks of many sizes at once, and marks each with a byte of its own.
void CheckBlocksKeepTheirBytes(Device& device, int thread) {
  const auto mark = [thread](size_t block) {
    return static_cast<uint8_t>(block * kThreads + thread);
  };
  std::vector<Buffer> blocks;
  for (const size_t bytes :
       {1, 7, 255, 256, 257, 4096, 100'000, 3'000'000, 1, 257}) {
    const std::vector<uint8_t> marks(bytes, mark(blocks.size()));
    blocks.emplace_back(device.allocator(), bytes);
    device.Upload(blocks.back().data(), marks.data(), bytes);
  }
  for (size_t block = 0; block < blocks.size(); ++block) {
    std::vector<uint8_t> marks(blocks[block].size());
    device.Download(marks.data(), blocks[block].data(), marks.size());
    if (marks != std::vector<uint8_t>(marks.size(), mark(block))) {
      Fail(ErrorCode::kFailed, "a block of ", marks.size(),
           " bytes overlaps another");
    }
  }
}

void CheckRefusesTheImpossible(Device& device) {
  try {
    const Buffer block(device.allocator(), kImpossible);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kOutOfMemory) return;
    RethrowWithContext(
        "it must return null or throw std::bad_alloc when it has no memory");
  }
  Fail(ErrorCode::kFailed, "it claims to have ", kImpossible, " bytes");
}

}  // namespace

void CheckAllocator(const AllocatorFactory& allocator, Place place) try {
  std::shared_ptr<Allocator> subject = allocator ? allocator(place) : nullptr;
  if (subject == nullptr || place.backend == Backend::kSim) {
    Fail(ErrorCode::kInvalidArgument, "weft would use its own for this place");
  }
  const auto device =
      OpenDevices({&place, 1}, 0, {}, [&](Place) { return subject; })[0];
  CheckBlocksKeepTheirBytes(*device, 0);
  CheckRefusesTheImpossible(*device);

  std::vector<std::future<void>> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.push_back(std::async(std::launch::async, [&device, thread] {
      for (int round = 0; round < kRounds; ++round)
        CheckBlocksKeepTheirBytes(*device, thread);
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
} catch (...) {
  RethrowWithContext(StrCat("checking an allocator for ", place));
}

}  // namespace weft
