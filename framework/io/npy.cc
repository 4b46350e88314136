// NumPy's .npy: a magic string, a version, a header that is a Python dict such
// as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}, and elements.

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include "weft/framework/io/byte_reader.h"
#include "weft/framework/io/elements.h"
#include "weft/framework/io/tensor_formats.h"

namespace weft::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr auto kTypes = std::to_array<std::pair<std::string_view, StoredType>>({
    {"b1", StoredType::kBool},
    {"i1", StoredType::kInt8},
    {"i2", StoredType::kInt16},
    {"i4", StoredType::kInt32},
    {"i8", StoredType::kInt64},
    {"u1", StoredType::kUint8},
    {"u2", StoredType::kUint16},
    {"u4", StoredType::kUint32},
    {"u8", StoredType::kUint64},
    {"f2", StoredType::kFloat16},
    {"f4", StoredType::kFloat32},
    {"f8", StoredType::kFloat64},
});

struct Header {
  std::string_view descr;
  bool fortran_order = false;
  Shape shape;
};

// Knows as much of Python's syntax as headers use.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header Parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    Expect("{");
    while (!Accept("}")) {
      const std::string_view key = String();
      Expect(":");
      if (key == "descr") {
        if (Sees("[")) {
          Fail(ErrorCode::kUnsupported, "structured arrays are not supported");
        }
        descr = String();
      } else if (key == "fortran_order") {
        fortran_order = Accept("True");
        if (!*fortran_order) Expect("False");
      } else if (key == "shape") {
        shape = Tuple();
      } else {
        Corrupt("'descr', 'fortran_order' or 'shape'");
      }
      if (!Sees("}")) Expect(",");
    }
    if (!descr || !fortran_order || !shape) {
      Corrupt("'descr', 'fortran_order' and 'shape'");
    }
    return {*descr, *fortran_order, *std::move(shape)};
  }

 private:
  [[noreturn]] static void Corrupt(std::string_view expected) {
    Fail(ErrorCode::kInvalidArgument, "the .npy header is corrupt: expected ",
         expected);
  }

  bool Sees(std::string_view text) {
    rest_.remove_prefix(
        std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
    return rest_.starts_with(text);
  }

  bool Accept(std::string_view text) {
    if (!Sees(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void Expect(std::string_view text) {
    if (!Accept(text)) Corrupt(Quoted(text));
  }

  std::string_view String() {
    const std::string_view quote = Sees("\"") ? "\"" : "'";
    if (!Accept(quote)) Corrupt("a string");
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    if (!Accept(quote)) Corrupt("the end of a string");
    return text;
  }

  Shape Tuple() {
    Shape shape;
    Expect("(");
    while (!Accept(")")) {
      const auto [end, error] = std::from_chars(
          rest_.data(), rest_.data() + rest_.size(), shape.emplace_back());
      if (error != std::errc()) Corrupt("a size");
      rest_.remove_prefix(end - rest_.data());
      Accept("L");  // Python 2's mark of a long integer.
      if (!Sees(")")) Expect(",");
    }
    return shape;
  }

  std::string_view rest_;
};

StoredType TypeOfDescr(std::string_view descr) {
  const std::string_view code =
      descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [name, type] : kTypes) {
    if (name == code) return type;
  }
  if (code.starts_with('O')) {
    Fail(ErrorCode::kUnsupported,
         "it is a pickled array of Python objects, which weft never unpickles; "
         "save it as integers, floats or bools, in rows of equal length");
  }
  Fail(ErrorCode::kUnsupported, "NumPy's type ", Quoted(descr),
       " is not supported; save the array as integers, floats or bools");
}

}  // namespace

bool IsNpy(std::string_view bytes) { return bytes.starts_with(kMagic); }

PackedTensor ParseNpy(std::string_view bytes) {
  ByteReader reader(bytes, "the .npy header");
  reader.Skip(kMagic.size());
  const uint64_t major = reader.Unsigned(1);
  const uint64_t minor = reader.Unsigned(1);
  if (major < 1 || major > 3) {
    Fail(ErrorCode::kUnsupported, "version ", major, '.', minor,
         " of .npy is not supported");
  }
  const uint64_t header_size = reader.Unsigned(major == 1 ? 2 : 4);
  const Header header = HeaderParser(reader.Take(header_size)).Parse();

  return {.type = TypeOfDescr(header.descr),
          .shape = header.shape,
          .bytes = reader.rest(),
          .order = header.descr.starts_with('>') ? std::endian::big
                                                 : std::endian::little,
          .column_major = header.fortran_order};
}

}  // namespace weft::io
