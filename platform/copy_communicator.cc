#include "weft/platform/copy_communicator.h"

#include <algorithm>
#include <string>
#include <vector>

#include "weft/platform/collective.h"
#include "weft/platform/error.h"
#include "weft/platform/tuning.h"

namespace weft {
namespace {

using tuning::kCopyScratchBytes;

struct Address {
  int rank;
  const void* memory;
};

class CopyCommunicator final : public Communicator {
 public:
  CopyCommunicator(std::span<const std::shared_ptr<Device>> devices, int hub)
      : hub_(hub),
        total_(devices[hub]->allocator(), ScratchBytes(devices.size())),
        relay_(devices[hub]->allocator(), ScratchBytes(devices.size())),
        stream_(devices[hub]->NewStream()) {
    places_.reserve(devices.size());
    for (const auto& device : devices) places_.push_back(device->place());
  }

  std::string name() const override { return "copy"; }
  Stream* stream() override { return stream_.get(); }

  void Run(std::span<const Collective> group) override {
    for (const Collective& collective : group) {
      CheckCollective(collective, static_cast<int>(places_.size()));
    }
    for (const Collective& collective : group) Queue(collective);
  }

 private:
  static size_t ScratchBytes(size_t ranks) {
    return ranks > 1 ? kCopyScratchBytes : 0;
  }

  bool IsAtHub(int rank) const { return places_[rank] == places_[hub_]; }

  void Queue(const Collective& c) {
    const size_t bytes = ByteCount(c);
    if (bytes == 0) return;
    if (places_.size() == 1) {
      Copy(0, c.outputs[0], {0, c.inputs[0]}, bytes);
    } else if (TakesShards(c)) {
      Gather(c);
    } else if (CombinesTerms(c)) {
      for (size_t begin = 0; begin < bytes; begin += kCopyScratchBytes) {
        const size_t end = std::min(begin + kCopyScratchBytes, bytes);
        Deliver(c, {hub_, Combine(c, begin, end)}, begin, end);
      }
    } else {
      Deliver(c, {c.root, c.inputs[0]}, 0, bytes);
    }
  }

  // Joins the shards in the first output, and copies the others from that.
  void Gather(const Collective& c) {
    const int rank = OutputRank(c, 0);
    ForEachShardPiece(c, 0, ByteCount(c), [&](const ShardPiece& piece) {
      Copy(rank, ByteAt(c.outputs[0], piece.in_whole),
           {piece.rank, ByteAt(c.inputs[piece.rank], piece.in_shard)},
           piece.bytes);
    });
    Deliver(c, {rank, c.outputs[0]}, 0, ByteCount(c));
  }

  // Combines bytes [begin, end) of the terms, and returns where they are.
  const void* Combine(const Collective& c, size_t begin, size_t end) {
    // Rank 0's output can hold the total, since the only term that it may
    // overwrite is the one that comes first.
    const bool in_output =
        !YieldsShards(c) && OutputRank(c, 0) == 0 && IsAtHub(0);
    void* total = in_output ? ByteAt(c.outputs[0], begin) : total_.data();
    const size_t bytes = end - begin;
    Copy(hub_, total, {0, ByteAt(c.inputs[0], begin)}, bytes);
    for (int rank = 1; rank < std::ssize(places_); ++rank) {
      const void* term = ByteAt(c.inputs[rank], begin);
      if (!IsAtHub(rank)) {
        stream_->Copy(relay_.data(), term, bytes);
        term = relay_.data();
      }
      stream_->Accumulate(total, term,
                          static_cast<int64_t>(bytes / SizeOf(c.dtype)),
                          c.dtype, c.reduction);
    }
    return total;
  }

  // Writes bytes [begin, end) of the whole, which start at `from`, to the
  // outputs.
  void Deliver(const Collective& c, Address from, size_t begin, size_t end) {
    if (YieldsShards(c)) {
      ForEachShardPiece(c, begin, end, [&](const ShardPiece& piece) {
        Copy(piece.rank, ByteAt(c.outputs[piece.rank], piece.in_shard),
             {from.rank, ByteAt(from.memory, piece.in_whole - begin)},
             piece.bytes);
      });
      return;
    }
    for (size_t i = 0; i < c.outputs.size(); ++i) {
      Copy(OutputRank(c, i), ByteAt(c.outputs[i], begin), from, end - begin);
    }
  }

  void Copy(int to_rank, void* to, Address from, size_t bytes) {
    if (to == from.memory) return;
    if (IsAsynchronous(places_[to_rank]) ||
        IsAsynchronous(places_[from.rank])) {
      stream_->Copy(to, from.memory, bytes);
      return;
    }
    // CUDA does a copy from host to host on the calling thread. Passing through
    // the hub keeps it on the stream.
    for (size_t at = 0; at < bytes; at += kCopyScratchBytes) {
      const size_t part = std::min(kCopyScratchBytes, bytes - at);
      stream_->Copy(relay_.data(), ByteAt(from.memory, at), part);
      stream_->Copy(ByteAt(to, at), relay_.data(), part);
    }
  }

  std::vector<Place> places_;
  int hub_;
  Buffer total_;
  Buffer relay_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace

std::unique_ptr<Communicator> OpenCopyCommunicator(
    std::span<const std::shared_ptr<Device>> devices) {
  for (int rank = 0; rank < std::ssize(devices); ++rank) {
    if (IsAsynchronous(devices[rank]->place())) {
      return std::make_unique<CopyCommunicator>(devices, rank);
    }
  }
  Fail(ErrorCode::kInvalidArgument,
       "the copy communicator needs a device with streams");
}

}  // namespace weft
