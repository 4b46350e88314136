#include "weft/platform/cuda/nccl_communicator.h"

#include <atomic>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "weft/platform/collective.h"
#include "weft/platform/cuda/nccl_calls.h"
#include "weft/platform/cuda/nccl_ranks.h"
#include "weft/platform/cuda/runtime.h"
#include "weft/platform/cuda/stream.h"
#include "weft/platform/error.h"

namespace weft::cuda {
namespace {

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const NcclApi& nccl, std::span<const int> gpus)
      : nccl_(nccl),
        lead_(gpus[0], *this),
        fork_(lead_.NewEvent(/*timed=*/false)),
        ranks_(nccl, gpus, interrupted_) {
    for (const int gpu : gpus.subspan(1)) {
      auto stream = std::make_unique<CudaStream>(gpu);
      auto join = stream->NewEvent(/*timed=*/false);
      followers_.push_back({std::move(stream), std::move(join)});
    }
    const auto exclusion = ExcludeCollectives();
    Connect();
  }

  ~NcclCommunicator() override {
    if (!ranks_.is_open()) return;
    try {
      lead_.Record(*fork_);
      ranks_.Await("the last collective", [this] { return fork_->Done(); });
      const auto exclusion = ExcludeCollectives();
      ranks_.Close();
    } catch (const Error&) {
      // The ranks are aborted instead, at the latest by their destructor.
    }
  }

  std::string name() const override { return "nccl"; }
  Stream* stream() override { return &lead_; }

  void Run(std::span<const Collective> group) override {
    for (const Collective& collective : group) {
      CheckCollective(collective, static_cast<int>(followers_.size()) + 1);
    }

    // In this order, so that Abort() never waits behind a thread that is itself
    // waiting for the GPU.
    const auto exclusion = ExcludeCollectives();
    const std::scoped_lock lock(mutex_);
    if (!ranks_.is_open()) Connect();

    lead_.Record(*fork_);
    for (const Follower& follower : followers_) follower.stream->Wait(*fork_);
    try {
      ranks_.Group("a collective", [&] {
        for (const Collective& collective : group) {
          CallNccl(nccl_, endpoints_, collective);
        }
      });
    } catch (const Error&) {
      // Some ranks may have been given work, which the caller must outwait.
      Join();
      throw;
    }
    Join();
  }

 private:
  // Rank 0's stream, which answers for all ranks.
  class LeadStream final : public CudaStream {
   public:
    LeadStream(int gpu, NcclCommunicator& owner)
        : CudaStream(gpu), owner_(owner) {}

    void ThrowIfFailed() override { owner_.ThrowIfFailed(); }
    void Abort() noexcept override { owner_.Abort(); }

   private:
    NcclCommunicator& owner_;
  };

  struct Follower {
    std::unique_ptr<CudaStream> stream;
    std::unique_ptr<Event> join;
  };

  void Connect() {
    ranks_.Open();
    endpoints_ = {{ranks_[0], lead_.handle()}};
    for (const Follower& follower : followers_) {
      const int rank = static_cast<int>(endpoints_.size());
      endpoints_.push_back({ranks_[rank], follower.stream->handle()});
    }
  }

  void Join() {
    for (const Follower& follower : followers_) {
      follower.stream->Record(*follower.join);
      lead_.Wait(*follower.join);
    }
  }

  void ThrowIfFailed() {
    // Whoever holds the lock is watching for failures already.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    try {
      ranks_.ThrowIfFailed();
      lead_.CudaStream::ThrowIfFailed();
      for (const Follower& follower : followers_) {
        follower.stream->ThrowIfFailed();
      }
    } catch (const Error&) {
      // The other ranks would wait for ever for the one that failed.
      ranks_.Abort();
      throw;
    }
  }

  void Abort() noexcept {
    interrupted_ = true;
    const std::scoped_lock lock(mutex_);
    ranks_.Abort();
    interrupted_ = false;
  }

  const NcclApi& nccl_;
  LeadStream lead_;
  std::unique_ptr<Event> fork_;
  std::vector<Follower> followers_;  // The ranks from 1 on.

  std::mutex mutex_;  // NCCL allows one thread in a communicator.
  std::atomic<bool> interrupted_ = false;
  NcclRanks ranks_;  // Ends before the streams that it uses.
  std::vector<NcclRank> endpoints_;
};

}  // namespace

std::unique_ptr<Communicator> NewNcclCommunicator(const NcclApi& nccl,
                                                  std::span<const int> gpus) {
  return std::make_unique<NcclCommunicator>(nccl, gpus);
}

}  // namespace weft::cuda
