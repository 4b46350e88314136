// The processes that run one program together. JoinMpi() makes one; a host with
// a transport of its own implements Transfer().
//
// Processes talk in rounds, and all must take the same rounds in the same
// order, on one thread at a time. A round opens with each process saying what
// it is there for, so a disagreement or a failure is an error in every process,
// at the same round, and the group can be used again. Only a round that is
// abandoned, as at a deadline, breaks it: every later one throws.
//
// Executors share the ownership of the group that they are given.

#ifndef WEFT_PLATFORM_PROCESS_GROUP_H_
#define WEFT_PLATFORM_PROCESS_GROUP_H_

#include <atomic>
#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/platform/communicator.h"
#include "weft/platform/error.h"
#include "weft/platform/function_ref.h"

namespace weft {

class ProcessGroup {
 public:
  using Seconds = std::chrono::duration<double>;

  // Called again and again while a round waits. It throws to abandon the round,
  // which then throws an Error with that code and message, and with what it was
  // waiting for. It need not give up the core: the round does.
  using Poll = FunctionRef<void()>;

  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  virtual ~ProcessGroup() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // A round that returns every process's `message`, by rank. All must give the
  // same `purpose`, which errors show: "saving a checkpoint".
  std::vector<std::string> Meet(std::string_view purpose,
                                std::string_view message, Seconds timeout);
  std::vector<std::string> Meet(std::string_view purpose,
                                std::string_view message, Poll poll);

  // A round of independent collectives in host memory, whose ranks are the
  // processes. Addresses that belong to other processes are ignored.
  void Run(std::span<const Collective> group, Seconds timeout);
  void Run(std::span<const Collective> group, Poll poll);

  // Takes the place of this process's next round, which throws `error` in the
  // others, with this rank in its message. Does nothing if failed(), since the
  // others know then, so every layer that an error passes through may call it.
  void ShareFailure(const Error& error, Seconds timeout) noexcept;

  // Whether the last round threw or shared a failure.
  bool failed() const { return failed_ || broken_; }

  // Call it on going on after an error, so that a new one is shared even if no
  // round has come between them.
  void ClearFailure() { failed_ = false; }

  // Whether a round was abandoned. Other processes may then wait for ever, and
  // the job can only be aborted.
  bool broken() const { return broken_; }

  // That round's error, with the ranks that it had no word from; or "". Like
  // failed() and broken(), it is for any thread.
  std::string why_broken() const { return broken_ ? why_broken_ : ""; }

 protected:
  ProcessGroup() = default;

 private:
  // Does the work of Run(), once the processes have agreed on `group`. Terms
  // are combined in an order that never depends on timing, and all processes
  // get the same bits. It never waits for long without calling `poll`.
  virtual void Transfer(std::span<const Collective> group, Poll poll) = 0;

  class Round;

  std::atomic<bool> failed_ = false;
  std::atomic<bool> broken_ = false;
  std::string why_broken_;  // Written once, before `broken_`.
};

// A line for each, with all that processes must agree on: "an all-reduce (sum)
// of 409600 float32".
std::string Describe(std::span<const Collective> group);

}  // namespace weft

#endif  // WEFT_PLATFORM_PROCESS_GROUP_H_
