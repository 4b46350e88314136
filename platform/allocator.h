// Memory on a device or on the host. Allocators are thread-safe, and may be
// slow: nothing calls one during a step.

#ifndef WEFT_PLATFORM_ALLOCATOR_H_
#define WEFT_PLATFORM_ALLOCATOR_H_

#include <cstddef>
#include <memory>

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

  // Returns uninitialised memory; `bytes` is positive. Throws kOutOfMemory,
  // naming the device and the byte count.
  virtual void* Allocate(size_t bytes) = 0;

  // No queued work may still use `memory`.
  virtual void Free(void* memory) noexcept = 0;
};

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
