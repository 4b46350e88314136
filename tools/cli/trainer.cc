#include "weft/tools/cli/trainer.h"

#include <algorithm>
#include <utility>

#include "weft/tools/cli/flags.h"

namespace weft::cli {
namespace {

double LossOf(const std::vector<Tensor>& outputs) {
  return outputs[0].ToVector<double>()[0];
}

}  // namespace

Trainer::Trainer(const Job& job, Scope& scope, int64_t steps_taken)
    : job_(job),
      executor_(job.program(), scope, job.executor),
      steps_(steps_taken),
      request_steps_(steps_taken),
      order_(std::max(job.data.rows(), job.step_rows)) {
  if (const std::optional<Program>& update = job.training.value().update) {
    ExecutorOptions options = job.executor;
    options.split.reset();  // It has no feeds.
    options.compression = {};
    updater_.emplace(*update, scope, std::move(options));
  }
  // Random feeds for a fixed size have only that many rows, to be used again.
  for (int64_t i = 0; i < std::ssize(order_); ++i) {
    order_[i] = i % job.data.rows();
  }
  // Workers that wait for a GPU leave their cores free.
  const bool uploads =
      std::ranges::any_of(job.executor.devices, IsAsynchronous);
  const int threads = job.executor.threads;
  const bool has_spare_core = uploads || (threads > 0 && threads < job.cores);
  Request(prefetchers_.emplace_back(job.data, has_spare_core));
  if (uploads) Request(prefetchers_.emplace_back(job.data, has_spare_core));
}

Trainer::Step Trainer::TakeStep(const RunOptions& options) {
  Step step{.rows = CountRowsAfter(steps_)};
  for (int64_t offset = 0; offset < step.rows; offset += job_.batch) {
    const TensorMap& batch = Advance();
    RunOptions looking_ahead = options;
    looking_ahead.next_feeds = ahead_;
    step.loss = LossOf(executor_.Run(batch, {}, looking_ahead));
  }
  if (updater_) step.loss = LossOf(updater_->Run({}, {}, options));
  ++steps_;
  return step;
}

bool Trainer::IgnoredAllLabels() {
  const std::optional<Criterion>& criterion = job_.training.value().criterion;
  if (!criterion || criterion->kind != Loss::kCrossEntropy) return false;
  TensorMap batch;
  for (auto left = RowsAfter(steps_ - 1); !left.empty();) {
    const auto rows = left.first(std::min(job_.batch, std::ssize(left)));
    job_.data.Gather(rows, batch);
    const auto labels = batch.at(criterion->labels).elements<int64_t>();
    if (std::ranges::count(labels, kIgnoredLabel) < std::ssize(labels)) {
      return false;
    }
    left = left.subspan(rows.size());
  }
  return true;
}

// The step's program declares every persistent, also those of the update.
void Trainer::BroadcastPersistents() { executor_.BroadcastPersistents(); }

uint64_t Trainer::BytesSent() const {
  return executor_.BytesSent() + (updater_ ? updater_->BytesSent() : 0);
}

int64_t Trainer::CountRowsAfter(int64_t steps) const {
  const int64_t begin = steps % job_.StepsPerEpoch() * job_.step_rows;
  return std::min(job_.step_rows, std::ssize(order_) - begin);
}

std::span<const int64_t> Trainer::RowsAfter(int64_t steps) {
  const int64_t per_epoch = job_.StepsPerEpoch();
  const int64_t epoch = steps / per_epoch + 1;
  // A lone batch gains nothing from a shuffle, and its rows may also index
  // other axes, as in a graph's adjacency matrix.
  if (FLAGS_shuffle && per_epoch > 1 && epoch != ordered_epoch_) {
    order_ = ShuffledRows(job_.data.rows(), FLAGS_seed, epoch);
    ordered_epoch_ = epoch;
  }
  return std::span(order_).subspan(steps % per_epoch * job_.step_rows,
                                   CountRowsAfter(steps));
}

void Trainer::Request(Prefetcher& prefetcher) {
  if (request_steps_ == job_.steps) return;
  const std::span<const int64_t> rows =
      RowsAfter(request_steps_).subspan(request_offset_);
  const int64_t count = std::min(job_.batch, std::ssize(rows));
  prefetcher.Request(rows.first(count), executor_.LocalRows(count));
  ++batches_requested_;
  request_offset_ += job_.batch;
  if (job_.batch >= std::ssize(rows)) {
    ++request_steps_;
    request_offset_ = 0;
  }
}

const TensorMap* Trainer::Take() {
  if (batches_taken_ == batches_requested_) return nullptr;
  Prefetcher& prefetcher = prefetchers_[batches_taken_++ % prefetchers_.size()];
  const TensorMap& batch = prefetcher.Take();
  Request(prefetcher);
  return &batch;
}

const TensorMap& Trainer::Advance() {
  if (ahead_error_) std::rethrow_exception(ahead_error_);
  const TensorMap* batch = ahead_ ? std::exchange(ahead_, nullptr) : Take();
  if (prefetchers_.size() > 1) {
    try {
      ahead_ = Take();
    } catch (...) {
      ahead_error_ = std::current_exception();
    }
  }
  return *batch;
}

}  // namespace weft::cli
