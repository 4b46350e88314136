// Reads the files that flags name into a Dataset for a model's inputs.

#ifndef WEFT_TOOLS_CLI_FEEDS_H_
#define WEFT_TOOLS_CLI_FEEDS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/framework/core/program.h"
#include "weft/tools/cli/dataset.h"

namespace weft::cli {

// Where the rows are in a model's inputs. As in the executor, that is the first
// input's leading axis, and in other inputs an axis of the same name. With
// --split, it is that of the first input that is split.
class BatchAxes {
 public:
  BatchAxes(const Program& model, std::map<std::string, int> split);

  // The input that sets the number of rows; empty if none has an axis.
  const std::string& leader() const { return leader_; }

  // How the model declares the batch axis.
  const Dim& dim() const { return dim_; }

  std::optional<int> Of(const Input& input) const;

  // Whether Of() is only a guess from an unnamed leading axis, which holds if
  // the feed has as many rows as the leader's.
  bool IsGuess(const Input& input) const;

  // To end a message with, if the rows may well be on another axis:
  // "; if the rows are on axis 1, use --split x:1". Otherwise empty.
  const std::string& hint() const { return hint_; }

 private:
  std::map<std::string, int> axes_;
  std::string leader_;
  Dim dim_ = "";
  std::string hint_;
};

// For messages: "the model's inputs are 'x' float32[batch, 4]".
std::string ListInputs(const Program& model);

// "[NAME=]VALUE,..." by input. A model's only input needs no name.
std::map<std::string, std::string> ParseByInput(std::string_view flag,
                                                const std::string& list,
                                                const Program& model);

// `shape` with axes of size 1 added or dropped so that it fits `dims`.
std::optional<Shape> Conform(const Shape& shape, const std::vector<Dim>& dims);

// Adds the file `spec` to `data` as the feed of `input`, scaled by --scale.
void AddFeed(Dataset& data, std::string_view flag, const std::string& spec,
             const Input& input, const Program& model, const BatchAxes& axes);

// Reads the list that --feed or --eval_feed gives.
Dataset ReadFeeds(std::string_view flag, const std::string& list,
                  const Program& model, const BatchAxes& axes);

// Throws unless the model takes every batch of `batch` rows that `data` has,
// the short last one included.
void CheckBatchSize(std::string_view flag, const Dataset& data, int64_t batch,
                    const BatchAxes& axes);

// Throws if `batch` is only some of the rows and a feed, such as a graph's
// adjacency matrix, has them on two axes. Batches are cut from one axis alone.
void CheckDivisible(std::string_view flag, const Dataset& data, int64_t batch,
                    const Program& model, const BatchAxes& axes);

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_FEEDS_H_
