// The most host memory that this process could ever have. Linux grants more,
// and then kills the process that uses it, so weft refuses by itself.
// Thread-safe.

#ifndef WEFT_PLATFORM_MEMORY_LIMIT_H_
#define WEFT_PLATFORM_MEMORY_LIMIT_H_

#include <cstddef>
#include <string_view>

namespace weft {

// The machine's memory, or its cgroup's if that is less, and the machine's
// swap. Looked up once.
size_t MemoryLimit();

// Throws kOutOfMemory, with a message that starts with `what`, above that.
void CheckFitsInMemory(std::string_view what, size_t bytes);

}  // namespace weft

#endif  // WEFT_PLATFORM_MEMORY_LIMIT_H_
