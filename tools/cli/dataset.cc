#include "weft/tools/cli/dataset.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <type_traits>
#include <utility>

#include "weft/platform/error.h"

namespace weft::cli {
namespace {

// A float may be rounded, but must not overflow. An integer must be exact.
template <typename To, typename From>
bool Fits(From value, double scale) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<To>) {
    return !std::isfinite(value) ||
           std::isfinite(static_cast<To>(value) * static_cast<To>(scale));
  } else if constexpr (std::is_floating_point_v<From>) {
    return value == std::trunc(value) &&
           value >= static_cast<double>(Limits::min()) &&
           value < std::ldexp(1.0, Limits::digits);
  } else {
    return std::cmp_greater_equal(+value, +Limits::min()) &&
           std::cmp_less_equal(+value, +Limits::max());
  }
}

void CheckFits(const Column& column) {
  const bool enlarges = std::abs(column.scale) > 1;
  if (column.stored.dtype() == column.dtype && !enlarges) return;
  DispatchAll(column.stored.dtype(), [&]<typename From>(From) {
    const std::span<const From> values = column.stored.elements<From>();
    const auto misfit = DispatchAll(column.dtype, [&]<typename To>(To) {
      return std::find_if(values.begin(), values.end(), [&](From value) {
        return !Fits<To>(value, column.scale);
      });
    });
    if (misfit == values.end()) return;
    Fail(ErrorCode::kInvalidArgument, "element ", misfit - values.begin(),
         " is ", +*misfit, ", which does not fit the type of ",
         Quoted(column.name), ", ", column.dtype,
         enlarges ? StrCat(", when scaled by ", column.scale) : "");
  });
}

// Converts first and scales after, as `pixels.float() * scale` does in PyTorch.
template <typename From, typename To>
void Convert(const void* source, void* target, int64_t count, double scale) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  if constexpr (std::is_floating_point_v<To>) {
    const auto factor = static_cast<To>(scale);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      to[i] = static_cast<To>(from[i]) * factor;
    }
  } else {
    std::transform(from, from + count, to,
                   [](From value) { return static_cast<To>(value); });
  }
}

auto Converter(DataType from, DataType to) {
  return DispatchAll(from, [to]<typename From>(From) {
    return DispatchAll(to, []<typename To>(To) { return &Convert<From, To>; });
  });
}

void GatherColumn(const Column& column, int axis, std::span<const int64_t> rows,
                  Tensor& batch) {
  const Tensor& stored = column.stored;
  TensorType type{column.dtype, stored.shape()};
  type.shape[axis] = std::ssize(rows);
  if (batch.type() != type) batch = Tensor(std::move(type));

  const std::span<const int64_t> shape = stored.shape();
  const int64_t outer = NumElements(shape.first(axis));
  const int64_t inner = NumElements(shape.subspan(axis + 1));
  const size_t stored_row_bytes = inner * SizeOf(stored.dtype());
  const size_t row_bytes = inner * SizeOf(column.dtype);
  const auto convert = Converter(stored.dtype(), column.dtype);
  const auto* from = static_cast<const std::byte*>(stored.data());
  auto* to = static_cast<std::byte*>(batch.data());
  for (int64_t i = 0; i < outer; ++i) {
    for (const int64_t row : rows) {
      convert(from + (i * shape[axis] + row) * stored_row_bytes, to, inner,
              column.scale);
      to += row_bytes;
    }
  }
}

std::vector<int64_t> Consecutive(int64_t begin, int64_t count) {
  std::vector<int64_t> rows(count);
  std::iota(rows.begin(), rows.end(), begin);
  return rows;
}

}  // namespace

void Dataset::Add(Column column) {
  CheckFits(column);
  if (column.batch_axis) {
    if (batched() && column.rows() != rows()) {
      Fail(ErrorCode::kInvalidArgument, "it has ", column.rows(),
           " rows, but the other feeds have ", rows());
    }
    rows_ = column.rows();
  } else {
    Tensor whole({column.dtype, column.stored.shape()});
    Converter(column.stored.dtype(), column.dtype)(
        column.stored.data(), whole.data(), whole.size(), column.scale);
    column.stored = std::move(whole);
  }
  columns_.push_back(std::move(column));
}

bool Dataset::Has(const std::string& name) const {
  return std::ranges::count(columns_, name, &Column::name) > 0;
}

bool Dataset::HasRowsOf(const std::string& name) const {
  const auto found = std::ranges::find(columns_, name, &Column::name);
  return found != columns_.end() && found->batch_axis.has_value();
}

void Dataset::Gather(std::span<const int64_t> rows, TensorMap& batch) const {
  for (const Column& column : columns_) {
    if (column.batch_axis) {
      GatherColumn(column, *column.batch_axis, rows, batch[column.name]);
    } else {
      batch[column.name] = column.stored;
    }
  }
}

TensorMap Dataset::Slice(int64_t begin, int64_t count) const {
  TensorMap batch;
  Gather(Consecutive(begin, std::min(count, rows() - begin)), batch);
  return batch;
}

// The standard fixes what seed_seq and the engine give, but not std::shuffle.
std::vector<int64_t> ShuffledRows(int64_t rows, uint64_t seed, int64_t epoch) {
  std::seed_seq seeds{seed, seed >> 32, static_cast<uint64_t>(epoch)};
  std::mt19937_64 random(seeds);
  std::vector<int64_t> order = Consecutive(0, rows);
  for (size_t left = order.size(); left > 1; --left) {
    std::swap(order[left - 1], order[random() % left]);
  }
  return order;
}

}  // namespace weft::cli
