// Streams and events, with CUDA's rules on every back end.
//
// Work on one stream runs in the order it was queued; work on different streams
// is ordered by events alone. No method here blocks, and queued is not
// finished: memory that queued work uses must be left alone until a later event
// is done. One thread at a time may queue on a stream, while any other polls
// its events.
//
// A stream must outlive the events and the captured work that it hands out.

#ifndef WEFT_PLATFORM_STREAM_H_
#define WEFT_PLATFORM_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "weft/platform/data_type.h"
#include "weft/platform/function_ref.h"

namespace weft {

// A point in a stream. Recording an event again moves it, and does not affect
// waits that are already queued.
class Event {
 public:
  virtual ~Event() = default;

  // Whether all work before the last Record() has finished, well or not. True
  // if the event was never recorded.
  virtual bool Done() = 0;

  // Both events must be done, timed, and from one stream.
  virtual double MillisecondsSince(const Event& earlier) const = 0;
};

// Bytes that a piece of queued work touches.
struct Access {
  const void* memory;
  size_t bytes;
  bool writes;
};

// Work that a stream took down to queue many times, at less cost than piece by
// piece. It has the addresses, sizes and arguments of when it was captured.
class CapturedWork {
 public:
  virtual ~CapturedWork() = default;

  // Queues all of it, on the stream that captured it.
  virtual void Replay() = 0;
};

class Stream {
 public:
  virtual ~Stream() = default;

  // An event to record on this stream. Timed ones cost more.
  virtual std::unique_ptr<Event> NewEvent(bool timed) = 0;

  virtual void Record(Event& event) = 0;

  // Later work waits for `event`, which is from any stream of this back end.
  virtual void Wait(const Event& event) = 0;

  // Either side may be on the host or on any device of this back end.
  virtual void Copy(void* to, const void* from, size_t bytes) = 0;

  // into[i] = reduction(into[i], term[i]); both are on this stream's device.
  virtual void Accumulate(void* into, const void* term, int64_t count,
                          DataType dtype, Reduction reduction) = 0;

  // Queues host code, which touches only `accesses`. Only back ends that run
  // CPU kernels can; the others throw kUnsupported. `name` is for reports, and
  // must outlive the work.
  virtual void Launch(std::string_view name, std::vector<Access> accesses,
                      std::function<void()> work) = 0;

  // Takes down what `queue` queues on this stream, and runs none of it. `queue`
  // uses no event and no other stream, and nobody polls this one meanwhile.
  // Returns null, without calling it, on a back end that cannot.
  virtual std::unique_ptr<CapturedWork> Capture(FunctionRef<void()> /*queue*/) {
    return nullptr;
  }

  // Throws the first failure of work that has run since the last call. Cheap
  // and thread-safe, for calling between polls and once more after the last.
  virtual void ThrowIfFailed() = 0;

  // Gives up on work that may never finish, so that events become done. Called,
  // from any thread, when a deadline has passed.
  virtual void Abort() noexcept {}

  // On a GPU, the cudaStream_t, which stays this stream's; otherwise null.
  virtual void* native_handle() const { return nullptr; }
};

}  // namespace weft

#endif  // WEFT_PLATFORM_STREAM_H_
