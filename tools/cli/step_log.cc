#include "weft/tools/cli/step_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <string_view>
#include <system_error>
#include <tuple>

#include "weft/platform/error.h"
#include "weft/tools/cli/json.h"

namespace weft::cli {

StepLog::~StepLog() {
  if (descriptor_ >= 0) close(descriptor_);
}

void StepLog::Write(int64_t step, double loss, double ms) {
  if (descriptor_ < 0) {
    descriptor_ =
        open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor_ < 0) FailToWrite(errno);
  }
  const Json entry = Json::Object(
      {{"step", step}, {"loss", loss}, {"ms", std::round(ms * 1e3) / 1e3}});
  const std::string line = entry.text() + '\n';
  for (std::string_view left = line; !left.empty();) {
    const ssize_t written = write(descriptor_, left.data(), left.size());
    if (written < 0) {
      const int error = errno;
      std::ignore = ftruncate(descriptor_, bytes_);
      FailToWrite(error);
    }
    left.remove_prefix(written);
  }
  bytes_ += std::ssize(line);
}

void StepLog::FailToWrite(int error) const {
  Fail(ErrorCode::kFailed, "cannot write --log ", Quoted(path_), ": ",
       std::generic_category().message(error));
}

}  // namespace weft::cli
