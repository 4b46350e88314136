// The most that weft takes. Each is far above real use, so that more is a
// mistake or a damaged file, and is refused before anything is allocated for
// it. docs/formats.md has these and the limits of each format.
//
// Constants, for any thread.

#ifndef WEFT_PLATFORM_LIMITS_H_
#define WEFT_PLATFORM_LIMITS_H_

#include <cstdint>

namespace weft {

// Of one process.
inline constexpr int kMaxDevices = 1024;
inline constexpr int kMaxThreads = 4096;

// Of one value. NumPy has the same limit on axes.
inline constexpr int kMaxRank = 64;

// More than any machine addresses, and far enough from overflow that byte
// counts and their sums need no checks of their own.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

}  // namespace weft

#endif  // WEFT_PLATFORM_LIMITS_H_
