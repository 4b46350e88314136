// Memory on a device or on the host. Allocators are thread-safe, and may be
// slow: none is called once a plan has taken its first step, until values or
// plans change. One that an executor is given is kept until all its memory has
// been freed.

#ifndef WEFT_PLATFORM_ALLOCATOR_H_
#define WEFT_PLATFORM_ALLOCATOR_H_

#include <cstddef>
#include <functional>
#include <memory>

#include "weft/platform/place.h"

namespace weft {

// Of every allocation and every value in an arena: what cuBLAS asks of its
// workspace, and a whole number of cache lines.
inline constexpr size_t kAlignment = 256;

constexpr size_t AlignUp(size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

class Allocator {
 public:
  virtual ~Allocator() = default;

  // Returns uninitialised memory, aligned to kAlignment; `bytes` is positive.
  // Throws kOutOfMemory, naming the device and the byte count. An embedder's
  // may also return null, or throw std::bad_alloc.
  virtual void* Allocate(size_t bytes) = 0;

  // No queued work may still use `memory`.
  virtual void Free(void* memory) noexcept = 0;
};

// Returns the allocator for a device's memory, or null for weft's own.
using AllocatorFactory = std::function<std::shared_ptr<Allocator>(Place)>;

// Owns one allocation, and must not outlive its allocator.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Allocator& allocator, size_t bytes)
      : memory_(bytes > 0 ? allocator.Allocate(bytes) : nullptr,
                Release{&allocator}),
        bytes_(bytes) {}

  std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }
  size_t size() const { return memory_ ? bytes_ : 0; }

 private:
  struct Release {
    Allocator* allocator;
    void operator()(void* memory) const { allocator->Free(memory); }
  };

  std::unique_ptr<void, Release> memory_{nullptr, Release{nullptr}};
  size_t bytes_ = 0;
};

}  // namespace weft

#endif  // WEFT_PLATFORM_ALLOCATOR_H_
