#include "weft/framework/io/inflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <limits>
#include <memory>
#include <new>

#include "weft/platform/error.h"
#include "weft/platform/memory_limit.h"

namespace weft::io {
namespace {

// zlib counts in 32 bits, so larger buffers take several calls.
uInt Chunk(size_t size) {
  return static_cast<uInt>(
      std::min<size_t>(size, std::numeric_limits<uInt>::max()));
}

// zlib picks the container by the sign and range of `window_bits`.
std::string Decompress(std::string_view input, int window_bits, size_t limit) {
  z_stream stream = {};
  if (inflateInit2(&stream, window_bits) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> end(&stream, inflateEnd);

  std::string output(2 * input.size() + 64, '\0');
  size_t size = 0;
  while (true) {
    if (size == output.size()) {
      CheckFitsInMemory("decompressing it", 3 * size);  // Old and new.
      output.resize(2 * size);
    }
    const uInt offered = stream.avail_in = Chunk(input.size());
    const uInt room = stream.avail_out = Chunk(output.size() - size);
    stream.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream.next_out = reinterpret_cast<Bytef*>(&output[size]);
    const int status = inflate(&stream, Z_NO_FLUSH);
    input.remove_prefix(offered - stream.avail_in);
    size += room - stream.avail_out;

    if (size > limit) {
      Fail(ErrorCode::kInvalidArgument,
           "the compressed data is longer than the ", limit, " bytes declared");
    }
    if (status == Z_STREAM_END) {
      if (input.empty()) break;
      inflateReset(&stream);  // Another member follows.
    } else if (status == Z_BUF_ERROR) {
      Fail(ErrorCode::kInvalidArgument,
           "truncated: the compressed data runs past the end");
    } else if (status == Z_MEM_ERROR) {
      throw std::bad_alloc();
    } else if (status != Z_OK) {
      Fail(ErrorCode::kInvalidArgument, "the compressed data is corrupt: ",
           stream.msg != nullptr ? stream.msg : zError(status));
    }
  }
  output.resize(size);
  return output;
}

}  // namespace

bool IsGzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

std::string Gunzip(std::string_view bytes) {
  return Decompress(bytes, MAX_WBITS + 16, std::numeric_limits<size_t>::max());
}

std::string Inflate(std::string_view bytes, size_t limit) {
  // A size beyond what deflating can achieve is damage, and is found to be so.
  constexpr size_t kBestRatio = 1032;
  if (limit / kBestRatio <= bytes.size()) {
    CheckFitsInMemory("decompressing it", limit);
  }
  return Decompress(bytes, -MAX_WBITS, limit);
}

uint32_t Crc32(std::string_view bytes, uint32_t before) {
  if (bytes.empty()) return before;  // zlib starts again at a null pointer.
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()),
                 bytes.size());
}

}  // namespace weft::io
