// One collective with buffers of its own, and what its definition says that
// each must hold afterwards.

#ifndef WEFT_PLATFORM_CONFORMANCE_TRIAL_H_
#define WEFT_PLATFORM_CONFORMANCE_TRIAL_H_

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "weft/platform/communicator.h"
#include "weft/platform/device.h"

namespace weft::conformance {

using Kind = Collective::Kind;
using Bytes = std::vector<uint8_t>;

struct Case {
  Kind kind;
  std::vector<int64_t> widths;  // Of each rank's shard.
  int64_t outer = 1;
  int root = 0;
  int destination = 0;
  DataType dtype = DataType::kFloat32;
  Reduction reduction = Reduction::kSum;
  bool in_place = false;
};

class Trial {
 public:
  // `devices` is by rank, and null for those of other processes. Unless
  // `whole_numbers`, the expected sums are those of adding in rank order.
  Trial(const Case& test, std::span<const std::shared_ptr<Device>> devices,
        bool whole_numbers);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  const Collective& collective() const { return collective_; }

  // Throws kFailed if an input, an output or the bytes after one are wrong.
  void Check() const;

  // What each of this process's outputs holds.
  std::vector<Bytes> Outputs() const;

 private:
  struct Value {
    int rank;
    Buffer buffer;
    Bytes expected;
    bool is_output = false;
  };

  int ranks() const { return static_cast<int>(devices_.size()); }
  bool Is(std::initializer_list<Kind> kinds) const;
  Bytes AddInputs();
  void AddOutputs(const Bytes& whole);
  Value& Add(int rank, Bytes bytes);
  Bytes Read(const Value& value) const;

  std::span<const std::shared_ptr<Device>> devices_;
  bool in_place_;
  bool whole_numbers_;
  std::vector<int64_t> bounds_ = {0};
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  std::deque<Value> values_;
  Collective collective_;
};

}  // namespace weft::conformance

#endif  // WEFT_PLATFORM_CONFORMANCE_TRIAL_H_
