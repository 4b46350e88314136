// The file of --log. It can be followed while it grows, and holds whole lines
// however the run ends.

#ifndef WEFT_TOOLS_CLI_STEP_LOG_H_
#define WEFT_TOOLS_CLI_STEP_LOG_H_

#include <cstdint>
#include <string>
#include <utility>

namespace weft::cli {

class StepLog {
 public:
  // The file is left alone until there is a line to write.
  explicit StepLog(std::string path) : path_(std::move(path)) {}
  ~StepLog();
  StepLog(const StepLog&) = delete;
  StepLog& operator=(const StepLog&) = delete;

  void Write(int64_t step, double loss, double ms);

 private:
  [[noreturn]] void FailToWrite(int error) const;

  std::string path_;
  int descriptor_ = -1;
  int64_t bytes_ = 0;  // Of the whole lines.
};

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_STEP_LOG_H_
