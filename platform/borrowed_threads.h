// Runs tasks on an embedder's pool, which is trusted with nothing: it may run
// a task late, never, or on the spot, and it may throw. Thread-safe.

#ifndef WEFT_PLATFORM_BORROWED_THREADS_H_
#define WEFT_PLATFORM_BORROWED_THREADS_H_

#include <functional>
#include <memory>

namespace weft {

class BorrowedThreads {
 public:
  // An ExternalPool.
  using Lender = std::function<void(std::function<void()>)>;

  explicit BorrowedThreads(Lender lender);

  // Returns false if `work` will not run. It never runs inside this call, since
  // the caller is in the middle of other work.
  template <typename Work>
  bool Start(const Work& work) noexcept {
    try {
      return Offer(work);
    } catch (...) {
      return false;
    }
  }

  // Waits for work that has begun. The rest will do nothing when its time
  // comes, even if this object is gone by then.
  void Close();

 private:
  struct Gate;

  bool Offer(std::function<void()> work);

  const Lender lender_;
  const std::shared_ptr<Gate> gate_;
};

}  // namespace weft

#endif  // WEFT_PLATFORM_BORROWED_THREADS_H_
