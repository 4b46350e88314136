#include "weft/tools/cli/evaluator.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "weft/tools/cli/signals.h"

namespace weft::cli {
namespace {

// Of equal scores the first wins, as with argmax.
int64_t CountCorrect(const Tensor& tensor, int class_axis,
                     std::span<const int64_t> labels) {
  const std::vector<double> scores = tensor.ToVector<double>();
  const int64_t classes = tensor.shape()[class_axis];
  const int64_t inner =
      NumElements(std::span(tensor.shape()).subspan(class_axis + 1));
  int64_t correct = 0;
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    const double* first = &scores[i / inner * classes * inner + i % inner];
    int64_t best = 0;
    for (int64_t c = 1; c < classes; ++c) {
      if (first[c * inner] > first[best * inner]) best = c;
    }
    if (best == labels[i]) ++correct;
  }
  return correct;
}

}  // namespace

Evaluator::Evaluator(const Job& job, Dataset data, Scope& scope)
    : job_(job),
      data_(std::move(data)),
      executor_(job.training.value().evaluation, scope, job.executor) {}

Evaluation Evaluator::Evaluate() {
  const std::optional<CrossEntropy>& loss = job_.training.value().cross_entropy;
  double total_loss = 0;
  int64_t total = 0;
  int64_t correct = 0;
  const int64_t batch = job_.BatchOf(data_);
  for (int64_t begin = 0; begin < data_.rows(); begin += batch) {
    ThrowIfInterrupted();
    int64_t count = std::min(batch, data_.rows() - begin);
    const TensorMap feeds = data_.Slice(begin, count);
    const std::vector<Tensor> outputs = executor_.Run(feeds);
    if (loss) {
      const auto labels = feeds.at(loss->labels).elements<int64_t>();
      count = std::ssize(labels) - std::ranges::count(labels, kIgnoredLabel);
      correct += CountCorrect(outputs[1], loss->class_axis, labels);
    }
    if (count == 0) continue;  // The batch's mean is 0 / 0.
    total_loss += outputs[0].ToVector<double>()[0] * static_cast<double>(count);
    total += count;
  }
  Evaluation result{.loss = total_loss / static_cast<double>(total)};
  if (loss) {
    result.accuracy = static_cast<double>(correct) / static_cast<double>(total);
  }
  return result;
}

}  // namespace weft::cli
