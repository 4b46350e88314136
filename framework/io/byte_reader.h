// Walks through a binary format. Every step is checked against the bytes that
// there are, so sizes and offsets may come straight from the file.

#ifndef WEFT_FRAMEWORK_IO_BYTE_READER_H_
#define WEFT_FRAMEWORK_IO_BYTE_READER_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "weft/platform/error.h"

namespace weft::io {

class ByteReader {
 public:
  // `what` names the part of the file in errors. Both must outlive the reader.
  ByteReader(std::string_view bytes, std::string_view what)
      : rest_(bytes), what_(what) {}

  std::string_view rest() const { return rest_; }

  std::string_view Take(uint64_t size) {
    if (size > rest_.size()) {
      Fail(ErrorCode::kInvalidArgument, "truncated: ", what_,
           " runs past the end");
    }
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  void Skip(uint64_t size) { Take(size); }

  // An integer of up to eight bytes.
  uint64_t Unsigned(size_t size, std::endian order = std::endian::little) {
    const std::string_view bytes = Take(size);
    uint64_t value = 0;
    for (size_t i = 0; i < size; ++i) {
      const char byte = bytes[order == std::endian::big ? i : size - 1 - i];
      value = value << 8U | static_cast<uint8_t>(byte);
    }
    return value;
  }

 private:
  std::string_view rest_;
  std::string_view what_;
};

}  // namespace weft::io

#endif  // WEFT_FRAMEWORK_IO_BYTE_READER_H_
