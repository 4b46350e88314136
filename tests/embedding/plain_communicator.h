// A Communicator as an embedder might write one, from public headers alone:
// each collective is copies and accumulations on one stream.

#ifndef WEFT_TESTS_EMBEDDING_PLAIN_COMMUNICATOR_H_
#define WEFT_TESTS_EMBEDDING_PLAIN_COMMUNICATOR_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "weft/platform/communicator.h"

namespace weft {

class PlainCommunicator : public Communicator {
 public:
  // If `stream` does its work at once, it is not to be `shown`.
  PlainCommunicator(std::unique_ptr<Stream> stream, bool shown)
      : stream_(std::move(stream)), shown_(shown) {}

  std::string name() const override { return "plain"; }
  Stream* stream() override { return shown_ ? stream_.get() : nullptr; }
  int calls() const { return calls_; }

  void Run(std::span<const Collective> group) override {
    ++calls_;
    for (const Collective& c : group) {
      if (c.count > 0) RunOne(c);
    }
  }

 private:
  using Kind = Collective::Kind;

  void RunOne(const Collective& c) {
    const size_t size = SizeOf(c.dtype);
    const auto at = [size](const void* base, int64_t element) {
      return static_cast<std::byte*>(const_cast<void*>(base)) + element * size;
    };
    const auto copy = [&](void* to, const void* from, int64_t count) {
      if (to != from) stream_->Copy(to, from, count * size);
    };
    // In place, `to` is one of the terms already.
    const auto combine = [&](void* to, int64_t first, int64_t count) {
      size_t start = 0;
      for (size_t rank = 0; rank < c.inputs.size(); ++rank) {
        if (c.inputs[rank] == to) start = rank;
      }
      copy(to, at(c.inputs[start], first), count);
      for (size_t rank = 0; rank < c.inputs.size(); ++rank) {
        if (rank == start) continue;
        stream_->Accumulate(to, at(c.inputs[rank], first), count, c.dtype,
                            c.reduction);
      }
    };

    if (c.kind == Kind::kCopy || c.kind == Kind::kBroadcast) {
      for (void* output : c.outputs) copy(output, c.inputs[0], c.count);
      return;
    }
    if (c.kind == Kind::kReduce || c.kind == Kind::kAllReduce) {
      combine(c.outputs[0], 0, c.count);
      for (void* output : c.outputs) copy(output, c.outputs[0], c.count);
      return;
    }
    for (size_t rank = 0; rank + 1 < c.bounds.size(); ++rank) {
      const int64_t width = c.bounds[rank + 1] - c.bounds[rank];
      for (int64_t row = 0; row < c.outer && width > 0; ++row) {
        const int64_t first = row * c.bounds.back() + c.bounds[rank];
        if (c.kind == Kind::kScatter) {
          copy(at(c.outputs[rank], row * width), at(c.inputs[0], first), width);
        } else if (c.kind == Kind::kReduceScatter) {
          combine(at(c.outputs[rank], row * width), first, width);
        } else {
          for (void* output : c.outputs) {
            copy(at(output, first), at(c.inputs[rank], row * width), width);
          }
        }
      }
    }
  }

  std::unique_ptr<Stream> stream_;
  bool shown_;
  std::atomic<int> calls_ = 0;
};

}  // namespace weft

#endif  // WEFT_TESTS_EMBEDDING_PLAIN_COMMUNICATOR_H_
