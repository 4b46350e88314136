#include "weft/platform/foreign_allocator.h"

#include <cstdint>
#include <utility>

#include "weft/platform/error.h"

namespace weft {
namespace {

class CheckedAllocator final : public Allocator {
 public:
  CheckedAllocator(std::shared_ptr<Allocator> inner, Place place)
      : inner_(std::move(inner)), place_(place) {}

  void* Allocate(size_t bytes) override try {
    void* memory = inner_->Allocate(bytes);
    if (memory == nullptr) Fail(ErrorCode::kOutOfMemory, "out of memory");
    if (reinterpret_cast<uintptr_t>(memory) % kAlignment != 0) {
      inner_->Free(memory);
      Fail(ErrorCode::kInvalidArgument, "its memory is not aligned to ",
           kAlignment, " bytes");
    }
    return memory;
  } catch (...) {
    RethrowWithContext(
        StrCat("asking the allocator of ", place_, " for ", bytes, " bytes"));
  }

  void Free(void* memory) noexcept override { inner_->Free(memory); }

 private:
  std::shared_ptr<Allocator> inner_;
  Place place_;
};

}  // namespace

std::shared_ptr<Allocator> ForeignAllocator(const AllocatorFactory& factory,
                                            Place place) try {
  std::shared_ptr<Allocator> allocator = factory ? factory(place) : nullptr;
  if (allocator == nullptr) return nullptr;
  return std::make_shared<CheckedAllocator>(std::move(allocator), place);
} catch (...) {
  RethrowWithContext(StrCat("making the allocator of ", place));
}

}  // namespace weft
