// Measures the time since it was made.

#ifndef WEFT_TOOLS_CLI_STOPWATCH_H_
#define WEFT_TOOLS_CLI_STOPWATCH_H_

#include <chrono>

namespace weft::cli {

class Stopwatch {
 public:
  double ms() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_)
        .count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_STOPWATCH_H_
