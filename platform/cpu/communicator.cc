// Every rank's memory is at hand, so a collective needs no steps or rounds:
// each part of the value is read from its inputs and written to all its outputs
// by one thread, while it is in that thread's cache.

#include <algorithm>
#include <cstring>

#include "weft/platform/collective.h"
#include "weft/platform/cpu/backend.h"
#include "weft/platform/cpu/combine.h"
#include "weft/platform/tuning.h"

namespace weft::cpu {
namespace {

using tuning::kCollectiveChunkBytes;

// Fills `bytes` of each of `outputs` from a whole value's or the terms'.
void Produce(const Collective& c, size_t in_whole,
             std::span<void* const> outputs, size_t in_output, size_t bytes) {
  if (c.inputs.size() > 1) {
    Combine(c.dtype, c.reduction,
            {c.inputs, in_whole, outputs, in_output, bytes});
    return;
  }
  for (void* output : outputs) {
    if (output == c.inputs[0]) continue;
    std::memcpy(ByteAt(output, in_output), ByteAt(c.inputs[0], in_whole),
                bytes);
  }
}

// Does bytes [begin, end) of the whole value.
void RunPart(const Collective& c, size_t begin, size_t end) {
  if (TakesShards(c)) {
    ForEachShardPiece(c, begin, end, [&](const ShardPiece& piece) {
      for (void* output : c.outputs) {
        std::memcpy(ByteAt(output, piece.in_whole),
                    ByteAt(c.inputs[piece.rank], piece.in_shard), piece.bytes);
      }
    });
  } else if (YieldsShards(c)) {
    ForEachShardPiece(c, begin, end, [&](const ShardPiece& piece) {
      Produce(c, piece.in_whole, c.outputs.subspan(piece.rank, 1),
              piece.in_shard, piece.bytes);
    });
  } else {
    Produce(c, begin, c.outputs, begin, end - begin);
  }
}

// A group's values are cut into chunks as if they lay end to end, aligned, so
// that one loop serves them all and small ones share a chunk.
void RunChunk(std::span<const Collective> group, size_t chunk) {
  const size_t begin = chunk * kCollectiveChunkBytes;
  const size_t end = begin + kCollectiveChunkBytes;
  size_t start = 0;
  for (const Collective& collective : group) {
    if (start >= end) break;
    const size_t bytes = ByteCount(collective);
    const size_t from = std::max(begin, start);
    const size_t to = std::min(end, start + bytes);
    if (from < to) RunPart(collective, from - start, to - start);
    start += AlignUp(bytes);
  }
}

class HostCommunicator final : public Communicator {
 public:
  HostCommunicator(int ranks, ThreadPool& pool) : ranks_(ranks), pool_(pool) {}

  std::string name() const override { return "host"; }
  Stream* stream() override { return nullptr; }

  void Run(std::span<const Collective> group) override {
    size_t bytes = 0;
    for (const Collective& collective : group) {
      CheckCollective(collective, ranks_);
      bytes += AlignUp(ByteCount(collective));
    }
    const size_t chunks =
        (bytes + kCollectiveChunkBytes - 1) / kCollectiveChunkBytes;
    pool_.ParallelFor(static_cast<int64_t>(chunks),
                      [group](int64_t chunk) { RunChunk(group, chunk); });
  }

 private:
  int ranks_;
  ThreadPool& pool_;
};

}  // namespace

std::unique_ptr<Communicator> OpenCommunicator(int ranks, ThreadPool& pool) {
  return std::make_unique<HostCommunicator>(ranks, pool);
}

}  // namespace weft::cpu
