#include "weft/tools/cli/signals.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

namespace weft::cli {
namespace {

std::atomic<bool> interrupt_requested = false;
static_assert(std::atomic<bool>::is_always_lock_free);

void OnInterrupt(int /*signal*/) {
  if (interrupt_requested.exchange(true)) std::_Exit(kInterruptedStatus);
}

}  // namespace

void HandleSignals() {
  std::signal(SIGINT, OnInterrupt);
  std::signal(SIGTERM, OnInterrupt);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

bool InterruptRequested() { return interrupt_requested; }

void ThrowIfInterrupted() {
  if (InterruptRequested()) throw Interrupted();
}

}  // namespace weft::cli
