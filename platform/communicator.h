// Moves values between devices. One call covers every rank in the process, so
// no thread ever waits for another inside a collective. A rank is a position in
// the list of all processes' devices.
//
// An executor shares the ownership of one that it is given. A Collective and
// its spans are lent for the call, and its addresses until the work has
// finished.

#ifndef WEFT_PLATFORM_COMMUNICATOR_H_
#define WEFT_PLATFORM_COMMUNICATOR_H_

#include <cstdint>
#include <span>
#include <string>

#include "weft/platform/data_type.h"
#include "weft/platform/stream.h"

namespace weft {

struct Collective {
  enum class Kind {
    //               inputs           outputs
    kCopy,           // root's whole     destination's whole
    kBroadcast,      // root's whole     each rank's whole
    kScatter,        // root's whole     each rank's shard
    kGather,         // each shard       root's whole
    kAllGather,      // each shard       each rank's whole
    kReduce,         // each term        root's whole
    kAllReduce,      // each term        each rank's whole
    kReduceScatter,  // each term        each rank's shard
  };

  Kind kind = Kind::kCopy;
  DataType dtype = DataType::kFloat32;
  Reduction reduction = Reduction::kSum;
  int root = 0;
  int destination = 0;

  // Elements in the whole value, and in each term. May be 0.
  int64_t count = 0;

  // Where shards are involved, the whole is a matrix of `outer` rows, and rank
  // r's shard is its columns [bounds[r], bounds[r + 1]), stored densely. A
  // shard may be empty, and its address null.
  int64_t outer = 1;
  std::span<const int64_t> bounds;

  // One address, or one for each rank, as Kind lists them. A rank's output may
  // be its own input in a broadcast, reduce or all-reduce. Otherwise nothing
  // overlaps, and inputs are left unchanged. Ranks in other processes have null
  // addresses.
  std::span<const void* const> inputs;
  std::span<void* const> outputs;

  // Not part of the public API. Unless negative, this reduce or all-reduce sums
  // a float32 gradient that may be compressed between processes. The number
  // tells gradients apart.
  int gradient = -1;
};

class Communicator {
 public:
  virtual ~Communicator() = default;

  // For messages. weft's own are "host", "copy", "staged" and "nccl".
  virtual std::string name() const = 0;

  // If null, Run() has finished when it returns, and is thread-safe.
  //
  // Otherwise Run() only queues, for one thread at a time, and acts as one
  // piece of work on this stream: on every rank it starts after what the stream
  // waits for, and is finished before the stream's next event. Between
  // processes there is always a stream, and Run() may keep its thread until the
  // others have made the same call, or the stream is aborted.
  virtual Stream* stream() = 0;

  // Runs collectives that are independent of each other. Terms are combined in
  // an order that never depends on timing, and all ranks get the same bits.
  virtual void Run(std::span<const Collective> group) = 0;

  // The size of all that this process has given to others so far, each value
  // counted once, whatever route it took. Not during Run().
  virtual uint64_t bytes_sent() const { return 0; }
};

}  // namespace weft

#endif  // WEFT_PLATFORM_COMMUNICATOR_H_
