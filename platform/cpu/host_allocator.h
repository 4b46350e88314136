// Aligned host memory.

#ifndef WEFT_PLATFORM_CPU_HOST_ALLOCATOR_H_
#define WEFT_PLATFORM_CPU_HOST_ALLOCATOR_H_

#include <cstddef>

#include "weft/platform/allocator.h"
#include "weft/platform/place.h"

namespace weft::cpu {

class HostAllocator final : public Allocator {
 public:
  // `place` is for errors.
  explicit HostAllocator(Place place) : place_(place) {}

  void* Allocate(size_t bytes) override;
  void Free(void* memory) noexcept override;

 private:
  Place place_;
};

}  // namespace weft::cpu

#endif  // WEFT_PLATFORM_CPU_HOST_ALLOCATOR_H_
