#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace weft::details {
namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

int64_t AllocationsSoFar() { return allocations; }

}  // namespace weft::details

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  weft::details::allocations.fetch_add(1, std::memory_order_relaxed);
  return std::malloc(bytes > 0 ? bytes : 1);
}

void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}
