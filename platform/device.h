// A logical device: memory, and streams if it is asynchronous. Thread-safe.
// What it hands out must not outlive it.

#ifndef WEFT_PLATFORM_DEVICE_H_
#define WEFT_PLATFORM_DEVICE_H_

#include <cstddef>
#include <memory>

#include "weft/platform/allocator.h"
#include "weft/platform/place.h"
#include "weft/platform/stream.h"

namespace weft {

class Device {
 public:
  virtual ~Device() = default;

  virtual Place place() const = 0;

  virtual Allocator& allocator() = 0;

  // Host memory that this device's streams copy to and from without blocking.
  virtual Allocator& staging_allocator() = 0;

  // Null unless IsAsynchronous(place()).
  virtual std::unique_ptr<Stream> NewStream() = 0;

  // Blocking copies for use between steps, when no queued work uses the memory.
  virtual void Upload(void* to, const void* host, size_t bytes) = 0;
  virtual void Download(void* host, const void* from, size_t bytes) = 0;
};

}  // namespace weft

#endif  // WEFT_PLATFORM_DEVICE_H_
