// Reading files. Errors give the reason alone; the caller adds which file.

#ifndef WEFT_FRAMEWORK_IO_FILE_H_
#define WEFT_FRAMEWORK_IO_FILE_H_

#include <cstddef>
#include <cstdint>
#include <string>

namespace weft::io {

// Owns a file descriptor, or a negative number that stands for none.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

// What `errno` means.
std::string LastSystemError();

// All of a file or a pipe. Throws kNotFound if there is none, and
// kInvalidArgument if it cannot be opened or is only a Git LFS pointer. One
// that exceeds `limit`, or the memory, is refused before it is read.
std::string ReadFile(const std::string& path, size_t limit = SIZE_MAX);

// What Git LFS's specification allows a pointer.
inline constexpr size_t kLongestLfsPointer = 1024;

// Exactly `size` bytes of a file, from `offset` on.
std::string ReadFileRange(const std::string& path, uint64_t offset,
                          size_t size);

}  // namespace weft::io

#endif  // WEFT_FRAMEWORK_IO_FILE_H_
