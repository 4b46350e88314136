#include "weft/platform/conformance/trial.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>

#include "weft/platform/error.h"

namespace weft::conformance {
namespace {

// Follows every buffer, to show a write past its end.
constexpr size_t kGuardBytes = 8;
constexpr uint8_t kGuard = 0xA5;

constexpr auto kKindNames = std::to_array<std::string_view>(
    {"copy", "broadcast", "scatter", "gather", "all-gather", "reduce",
     "all-reduce", "reduce-scatter"});

// Differs between ranks and positions. Floats differ widely in size, so that
// their sum depends on its order, unless they are to be `whole` numbers, whose
// sum does not. Integers are large enough to wrap.
template <typename T>
T Element(int rank, size_t i, bool whole) {
  uint64_t bits = (i * 131 + rank + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 29) * 0xBF58476D1CE4E5B9;
  if constexpr (std::is_same_v<T, bool>) {
    return (bits >> 40 & 1) != 0;
  } else if constexpr (std::is_floating_point_v<T>) {
    if (whole) return static_cast<T>(static_cast<int64_t>(bits) >> 46);
    return static_cast<T>(static_cast<int64_t>(bits)) /
           static_cast<T>(uint64_t{1} << (32 + (bits >> 20) % 32));
  } else {
    return static_cast<T>(bits ^ bits >> 32);
  }
}

template <typename T>
T Combined(Reduction reduction, int ranks, size_t i, bool whole) {
  T total = Element<T>(0, i, whole);
  for (int rank = 1; rank < ranks; ++rank) {
    const T term = Element<T>(rank, i, whole);
    if (reduction == Reduction::kMin) {
      total = std::min(total, term);
    } else if (reduction == Reduction::kMax) {
      total = std::max(total, term);
    } else if constexpr (std::is_floating_point_v<T>) {
      total += term;
    } else {
      total = static_cast<T>(static_cast<uint64_t>(total) +
                             static_cast<uint64_t>(term));
    }
  }
  return total;
}

// Rank `rank`'s term, or with -1 the combination of all.
Bytes Whole(const Collective& c, int ranks, int rank, bool whole_numbers) {
  Bytes bytes(c.count * SizeOf(c.dtype));
  DispatchAll(c.dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < c.count; ++i) {
      const T value = rank < 0
                          ? Combined<T>(c.reduction, ranks, i, whole_numbers)
                          : Element<T>(rank, i, whole_numbers);
      std::memcpy(&bytes[i * sizeof(T)], &value, sizeof(T));
    }
  });
  return bytes;
}

Bytes Shard(const Collective& c, const Bytes& whole, int rank) {
  const auto size = static_cast<int64_t>(SizeOf(c.dtype));
  Bytes shard;
  for (int64_t row = 0; row < c.outer; ++row) {
    const auto start = whole.begin() + row * c.bounds.back() * size;
    shard.insert(shard.end(), start + c.bounds[rank] * size,
                 start + c.bounds[rank + 1] * size);
  }
  return shard;
}

}  // namespace

Trial::Trial(const Case& test, std::span<const std::shared_ptr<Device>> devices,
             bool whole_numbers)
    : devices_(devices),
      in_place_(test.in_place),
      whole_numbers_(whole_numbers) {
  for (int64_t width : test.widths) bounds_.push_back(bounds_.back() + width);
  collective_ = {test.kind,  test.dtype,       test.reduction,
                 test.root,  test.destination, test.outer * bounds_.back(),
                 test.outer, bounds_};
  AddOutputs(AddInputs());
  collective_.inputs = inputs_;
  collective_.outputs = outputs_;
}

void Trial::Check() const {
  const Collective& c = collective_;
  for (const Value& value : values_) {
    if (devices_[value.rank] == nullptr) continue;
    const Bytes actual = Read(value);
    const size_t wrong =
        std::ranges::mismatch(actual, value.expected).in1 - actual.begin();
    if (wrong == actual.size()) continue;
    Fail(ErrorCode::kFailed, "byte ", wrong, " of rank ", value.rank, "'s ",
         value.is_output ? "output" : "input",
         wrong + kGuardBytes < actual.size()
             ? " is wrong"
             : ", which is past its end, was written",
         " (", kKindNames[static_cast<size_t>(c.kind)], ", root ", c.root, ", ",
         c.reduction, " of ", c.dtype, ", bounds ", c.bounds, " in ", c.outer,
         " rows)");
  }
}

std::vector<Bytes> Trial::Outputs() const {
  std::vector<Bytes> outputs;
  for (const Value& value : values_) {
    if (value.is_output && devices_[value.rank]) outputs.push_back(Read(value));
  }
  return outputs;
}

Bytes Trial::Read(const Value& value) const {
  Bytes bytes(value.buffer.size());
  devices_[value.rank]->Download(bytes.data(), value.buffer.data(),
                                 bytes.size());
  return bytes;
}

bool Trial::Is(std::initializer_list<Kind> kinds) const {
  return std::ranges::count(kinds, collective_.kind) > 0;
}

// Returns the whole value that the outputs are made from.
Bytes Trial::AddInputs() {
  const Collective& c = collective_;
  const bool terms =
      Is({Kind::kReduce, Kind::kAllReduce, Kind::kReduceScatter});
  Bytes whole = Whole(c, ranks(), terms ? -1 : c.root, whole_numbers_);
  for (int rank = 0; rank < ranks(); ++rank) {
    if (terms && devices_[rank] == nullptr) {
      inputs_.push_back(nullptr);
    } else if (terms) {
      inputs_.push_back(
          Add(rank, Whole(c, ranks(), rank, whole_numbers_)).buffer.data());
    } else if (Is({Kind::kGather, Kind::kAllGather})) {
      inputs_.push_back(Add(rank, Shard(c, whole, rank)).buffer.data());
    } else if (rank == c.root) {
      inputs_.push_back(Add(rank, whole).buffer.data());
    }
  }
  return whole;
}

void Trial::AddOutputs(const Bytes& whole) {
  const Collective& c = collective_;
  for (int rank = 0; rank < ranks(); ++rank) {
    if (Is({Kind::kCopy}) && rank != c.destination) continue;
    if (Is({Kind::kGather, Kind::kReduce}) && rank != c.root) continue;
    const Bytes expected = Is({Kind::kScatter, Kind::kReduceScatter})
                               ? Shard(c, whole, rank)
                               : whole;
    const auto input = std::ranges::find(values_, rank, &Value::rank);
    Value& output = in_place_ && input != values_.end()
                        ? *input
                        : Add(rank, Bytes(expected.size(), kGuard));
    std::ranges::copy(expected, output.expected.begin());
    output.is_output = true;
    outputs_.push_back(output.buffer.data());
  }
}

// An empty value has a null address, as has one in another process.
Trial::Value& Trial::Add(int rank, Bytes bytes) {
  if (!bytes.empty()) bytes.resize(bytes.size() + kGuardBytes, kGuard);
  Buffer buffer;
  if (devices_[rank] != nullptr) {
    buffer = Buffer(devices_[rank]->allocator(), bytes.size());
    devices_[rank]->Upload(buffer.data(), bytes.data(), bytes.size());
  }
  values_.push_back({rank, std::move(buffer), std::move(bytes)});
  return values_.back();
}

}  // namespace weft::conformance
