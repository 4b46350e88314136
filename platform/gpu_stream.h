// Streams for an embedder's Communicator between GPUs. Thread-safe.

#ifndef WEFT_PLATFORM_GPU_STREAM_H_
#define WEFT_PLATFORM_GPU_STREAM_H_

#include <memory>

#include "weft/platform/stream.h"

namespace weft {

// A stream on that GPU, whose events an executor's own streams can wait for.
// It is the caller's, and waits for its work when it is destroyed. Throws
// kUnavailable if there is no such GPU.
std::unique_ptr<Stream> NewGpuStream(int gpu);

}  // namespace weft

#endif  // WEFT_PLATFORM_GPU_STREAM_H_
