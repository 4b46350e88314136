#include "weft/framework/io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <string_view>
#include <system_error>

#include "weft/platform/error.h"
#include "weft/platform/memory_limit.h"

namespace weft::io {
namespace {

Descriptor Open(const std::string& path) {
  const int number = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (number >= 0) return Descriptor(number);
  if (errno == ENOENT || errno == ENOTDIR) {
    Fail(ErrorCode::kNotFound, "no such file");
  }
  Fail(ErrorCode::kInvalidArgument, "cannot open: ", LastSystemError());
}

// Returns how many bytes it read, which is less than asked only at the end.
size_t Fill(const Descriptor& file, std::span<char> buffer) {
  size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t count = read(file.get(), &buffer[done], buffer.size() - done);
    if (count == 0) break;
    if (count > 0) {
      done += count;
    } else if (errno != EINTR) {
      Fail(ErrorCode::kFailed, "cannot read: ", LastSystemError());
    }
  }
  return done;
}

void RefuseLfsPointer(std::string_view bytes) {
  if (!bytes.starts_with("version https://git-lfs.")) return;
  Fail(ErrorCode::kInvalidArgument,
       "it is a Git LFS pointer, and not the file that it stands for; run "
       "'git lfs pull'");
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::string LastSystemError() { return std::generic_category().message(errno); }

std::string ReadFile(const std::string& path, size_t limit) {
  const Descriptor file = Open(path);
  struct stat status = {};
  if (fstat(file.get(), &status) != 0) {
    Fail(ErrorCode::kFailed, "cannot read: ", LastSystemError());
  }
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) {
    Fail(ErrorCode::kInvalidArgument, "is a ",
         S_ISDIR(status.st_mode) ? "folder" : "device", ", not a file");
  }

  const auto check_size = [limit](size_t size) {
    if (size > limit) {
      Fail(ErrorCode::kUnsupported, "it is longer than the limit of ", limit,
           " bytes");
    }
    CheckFitsInMemory("reading it", size);
  };
  check_size(status.st_size);

  // With a byte to spare, one pass finds a file's end. A pipe has no size.
  std::string bytes(std::max<size_t>(status.st_size + 1, 4096), '\0');
  size_t size = Fill(file, bytes);
  while (size == bytes.size()) {
    check_size(size);
    CheckFitsInMemory("reading it", 3 * size);  // Old and new, while it moves.
    bytes.resize(2 * size);
    size += Fill(file, std::span(bytes).subspan(size));
  }
  bytes.resize(size);
  RefuseLfsPointer(bytes);
  return bytes;
}

std::string ReadFileRange(const std::string& path, uint64_t offset,
                          size_t size) {
  const Descriptor file = Open(path);
  if (lseek(file.get(), static_cast<off_t>(offset), SEEK_SET) < 0) {
    Fail(ErrorCode::kFailed, "cannot read: ", LastSystemError());
  }
  CheckFitsInMemory("reading it", size);
  std::string bytes(size, '\0');
  if (Fill(file, bytes) != size) Fail(ErrorCode::kInvalidArgument, "truncated");
  return bytes;
}

}  // namespace weft::io
