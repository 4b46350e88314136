// Feeds for many steps. They stay in the type that they were stored in, and are
// converted a batch at a time, so 8-bit pixels take a byte each.

#ifndef WEFT_TOOLS_CLI_DATASET_H_
#define WEFT_TOOLS_CLI_DATASET_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/framework/core/tensor.h"

namespace weft::cli {

struct Column {
  int64_t rows() const { return batch_axis ? stored.shape()[*batch_axis] : 1; }

  std::string name;
  Tensor stored;
  DataType dtype;                 // Of the batches.
  std::optional<int> batch_axis;  // Without one, every batch has all of it.
  double scale = 1;               // For a float `dtype`.
};

class Dataset {
 public:
  // Throws kInvalidArgument if a number does not fit the column's type, before
  // or after scaling, or its rows are not as many as the others'.
  void Add(Column column);

  bool Has(const std::string& name) const;

  // Whether there is such a column, with a batch axis.
  bool HasRowsOf(const std::string& name) const;

  // Whether any column has a batch axis. If none has, there is one row.
  bool batched() const { return rows_.has_value(); }
  int64_t rows() const { return rows_.value_or(1); }

  // Overwrites `batch` with those rows, in its tensors' memory where it can.
  void Gather(std::span<const int64_t> rows, TensorMap& batch) const;

  // Up to `count` consecutive rows.
  TensorMap Slice(int64_t begin, int64_t count) const;

 private:
  std::vector<Column> columns_;
  std::optional<int64_t> rows_;
};

// 0 to `rows` - 1, in an order that depends on the arguments alone, and not on
// the platform.
std::vector<int64_t> ShuffledRows(int64_t rows, uint64_t seed, int64_t epoch);

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_DATASET_H_
