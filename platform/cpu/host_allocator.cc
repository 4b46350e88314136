#include "weft/platform/cpu/host_allocator.h"

#include <sys/mman.h>

#include <cstdlib>

#include "weft/platform/error.h"
#include "weft/platform/memory_limit.h"

namespace weft::cpu {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

}  // namespace

void* HostAllocator::Allocate(size_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (bytes > MemoryLimit() ||
      posix_memalign(&memory, huge ? kHugePage : kAlignment, bytes) != 0) {
    Fail(ErrorCode::kOutOfMemory, place_, " cannot allocate ", bytes, " bytes");
  }
  // A step sweeps its whole arena, which in small pages overflows the TLB. This
  // is only advice, so it may fail.
  if (huge) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return memory;
}

void HostAllocator::Free(void* memory) noexcept { std::free(memory); }

}  // namespace weft::cpu
