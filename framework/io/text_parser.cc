// A recursive-descent parser for the grammar in docs/formats.md. No word is
// reserved: what follows a statement's first word tells whether it is a
// keyword.

#include "weft/framework/io/text_parser.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/framework/core/op_form.h"
#include "weft/framework/io/text_format.h"
#include "weft/framework/io/text_lexer.h"
#include "weft/framework/io/text_syntax.h"
#include "weft/platform/error.h"
#include "weft/platform/function_ref.h"

namespace weft {
namespace {

// Zeros take no memory until they are written, so that the program in a profile
// of a large model loads at once.
template <typename T>
Tensor Filled(const TensorType& type, T value) {
  const auto bits = std::bit_cast<std::array<char, sizeof(T)>>(value);
  if (bits == decltype(bits){} && type.bytes() > 0) {
    if (void* zeros = std::calloc(type.bytes(), 1)) {
      return Tensor::Share(type, {zeros, std::free});
    }
  }
  Tensor tensor(type);
  std::ranges::fill(tensor.elements<T>(), value);
  return tensor;
}

using io::Token;
using Kind = Token::Kind;

// Returns errc::invalid_argument unless all of `text` is a number.
template <typename T, typename... Base>
std::errc ParseAll(std::string_view text, T& value, Base... base) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value, base...);
  return result.ptr == end ? result.ec : std::errc::invalid_argument;
}

// As for other floats, a number that rounds to 0 or infinity is out of range.
template <int kExponentBits>
std::errc ParseAll(std::string_view text, ShortFloat<kExponentBits>& value) {
  double exact = 0;
  const std::errc error = ParseAll(text, exact);
  value = ShortFloat<kExponentBits>(exact);
  const float rounded = value;
  const bool lost = std::isinf(rounded) || (rounded == 0 && exact != 0);
  return lost ? std::errc::result_out_of_range : error;
}

class Parser {
 public:
  explicit Parser(std::string_view text, const OpRegistry* ops = nullptr)
      : lexer_(text), ops_(ops) {}

  Program Parse() && {
    SkipLineEnds();
    ParseVersion();
    while (true) {
      if (!Sees(Kind::kLineEnd) && !Sees(Kind::kTextEnd)) {
        Expected("the end of the line");
      }
      SkipLineEnds();
      if (Sees(Kind::kTextEnd)) break;
      ParseStatement();
    }
    if (ops_ != nullptr) CheckOps();
    return std::move(program_);
  }

 private:
  // Statements.

  void ParseVersion() {
    if (!Accept("weft")) Expected("a first line such as 'weft 1'");
    // Nothing is taken until the version is known: its tokens may be new.
    int64_t version = 0;
    if (!Sees(Kind::kNumber) ||
        ParseAll(lexer_.next().text, version) != std::errc() || version < 1) {
      Expected("the format's version");
    }
    if (version > io::kTextVersion) {
      Fail(ErrorCode::kUnsupported, lexer_.Where(Here()), ": version ", version,
           " of the format needs a newer weft; this one reads up to version ",
           io::kTextVersion);
    }
    lexer_.Take();
  }

  void ParseStatement() {
    const Token first = TakeName("a declaration or an op");
    if (first.kind != Kind::kWord || !SeesName()) return ParseOp(first);
    if (first.text == "input") return ParseInput();
    if (first.text == "output") return ParseOutputs();
    for (const auto& [keyword, role] : io::kRoles) {
      if (first.text == keyword) return ParsePersistent(role);
    }
    lexer_.FailAt(first.offset,
                  StrCat("expected '=' after ", Quoted(first.text),
                         ", or input, persistent, parameter, buffer or output "
                         "in its place"));
  }

  void ParseInput() {
    const size_t start = Here();
    Input input{ParseVariable()};
    Expect(":");
    input.dtype = ParseType();
    ParseList("[", "]", [&] { input.dims.push_back(ParseDim()); });
    Blame(start, [&] { program_.AddInput(std::move(input)); });
  }

  Dim ParseDim() {
    if (Accept("?")) return "";
    if (Sees(Kind::kNumber)) return ParseNumber<int64_t>();
    Dim dim = TakeName("a size, a name or '?'").text;
    if (Accept("=")) dim.size = ParseNumber<int64_t>();
    return dim;
  }

  void ParsePersistent(Persistent::Role role) {
    const size_t start = Here();
    Persistent persistent{.name = ParseVariable(), .role = role};
    Expect("=");
    persistent.initial = ParseTensor();
    if (Accept("on")) persistent.device = ParseNumber<int>();
    Blame(start, [&] { program_.AddPersistent(std::move(persistent)); });
  }

  void ParseOutputs() {
    do {
      const size_t start = Here();
      const std::string name = ParseVariable();
      Blame(start, [&] { program_.AddOutput(name); });
    } while (Accept(","));
  }

  void ParseOp(const Token& first) {
    Op op;
    size_t type_offset = first.offset;
    if (Sees("(")) {
      op.type = first.text;
    } else {
      op.outputs.push_back(AsVariable(first));
      while (Accept(",")) op.outputs.push_back(ParseVariable());
      Expect("=");
      type_offset = Here();
      op.type = TakeName("an op's type").text;
    }
    ParseList("(", ")", [&] { op.inputs.push_back(ParseVariable()); });
    if (Sees("{")) ParseList("{", "}", [&] { ParseAttribute(op.attributes); });
    while (true) {
      if (op.name.empty() && Accept("name")) {
        op.name = TakeName("the op's name").text;
      } else if (!op.device && Accept("on")) {
        op.device = ParseNumber<int>();
      } else {
        break;
      }
    }
    Blame(first.offset, [&] { program_.AddOp(std::move(op)); });
    op_offsets_.push_back(type_offset);
  }

  // Unknown ops come first, and one message lists them all.
  void CheckOps() const {
    const std::vector<Op>& ops = program_.ops();
    for (size_t i = 0; i < ops.size(); ++i) {
      if (ops_->Find(ops[i].type) != nullptr) continue;
      Blame(op_offsets_[i], [this] { ops_->CheckKnows(program_); });
    }
    for (size_t i = 0; i < ops.size(); ++i) {
      Blame(op_offsets_[i],
            [&] { CheckForm(*ops_->Find(ops[i].type), ops[i]); });
    }
  }

  // Values.

  void ParseAttribute(Attributes& attributes) {
    const Token name = TakeName("an attribute's name");
    if (attributes.Has(name.text)) {
      lexer_.FailAt(name.offset, Quoted(name.text) + " is set twice");
    }
    Expect("=");
    attributes.Set(name.text, ParseValue());
  }

  Attribute ParseValue() {
    if (Sees(Kind::kString)) return lexer_.Take().text;
    if (SeesInteger()) return ParseNumber<int64_t>();
    if (Sees(Kind::kNumber) || Sees("inf") || Sees("nan")) {
      return ParseNumber<double>();
    }
    if (Sees("[")) return ParseNumbers(/*floats=*/false);
    if (Accept("floats")) return ParseNumbers(/*floats=*/true);
    if (Sees(Kind::kWord) && ParseDataType(lexer_.next().text)) {
      return ParseTensor();
    }
    Expected("a number, a string in double quotes, a list or a tensor");
  }

  // One float in a list makes floats of all.
  Attribute ParseNumbers(bool floats) {
    std::vector<int64_t> as_ints;
    std::vector<double> as_floats;
    ParseList("[", "]", [&] {
      floats = floats || !SeesInteger();
      if (floats) {
        as_floats.push_back(ParseNumber<double>());
      } else {
        as_ints.push_back(ParseNumber<int64_t>());
        as_floats.push_back(static_cast<double>(as_ints.back()));
      }
    });
    if (floats) return as_floats;
    return as_ints;
  }

  DataType ParseType() {
    const std::optional<DataType> dtype = ParseDataType(lexer_.next().text);
    if (!Sees(Kind::kWord) || !dtype) {
      Expected(
          "float16, bfloat16, float32, float64, int8, int32, int64, uint8 or "
          "bool");
    }
    lexer_.Take();
    return *dtype;
  }

  Tensor ParseTensor() {
    const size_t start = Here();
    TensorType type{ParseType()};
    ParseList("[", "]", [&] { type.shape.push_back(ParseNumber<int64_t>()); });
    Tensor tensor;
    DispatchAll(type.dtype, [&]<typename T>(T) {
      if (Accept("filled")) {
        const T value = ParseElement<T>();
        Blame(start, [&] { tensor = Filled(type, value); });
        return;
      }
      if (!Sees("{")) Expected("'{' or 'filled'");
      std::vector<T> elements;
      ParseList("{", "}", [&] { elements.push_back(ParseElement<T>()); });
      Blame(start, [&] {
        if (std::cmp_not_equal(elements.size(), type.size())) {
          Fail(ErrorCode::kInvalidArgument, type, " calls for ", type.size(),
               " elements, not ", elements.size());
        }
        tensor = Tensor::Of(type.shape, elements);
      });
    });
    return tensor;
  }

  template <typename T>
  T ParseElement() {
    if constexpr (std::is_same_v<T, bool>) {
      if (Accept("true")) return true;
      if (Accept("false")) return false;
      Expected("true or false");
    } else {
      return ParseNumber<T>();
    }
  }

  template <typename T>
  T ParseNumber() {
    const std::string& text = lexer_.next().text;
    const bool negative = Sees(Kind::kNumber) && text.starts_with('-');
    const std::string magnitude = text.substr(negative ? 1 : 0);
    if constexpr (io::kIsFloat<T>) {
      if (!Sees(Kind::kString) && (magnitude == "nan" || magnitude == "inf")) {
        lexer_.Take();
        if (magnitude == "nan") return ParseRestOfNan<T>(negative);
        constexpr double kInfinity = std::numeric_limits<double>::infinity();
        return static_cast<T>(negative ? -kInfinity : kInfinity);
      }
    }

    T value{};
    const std::errc error = Sees(Kind::kNumber) && !io::StartsWord(magnitude[0])
                                ? ParseAll(text, value)
                                : std::errc::invalid_argument;
    if (error != std::errc()) {
      Expected(StrCat(std::is_integral_v<T> ? "an integer" : "a number",
                      " that fits in ", DataTypeOf<T>()));
    }
    lexer_.Take();
    return value;
  }

  template <typename Float>
  Float ParseRestOfNan(bool negative) {
    using Nan = io::NanLayout<Float>;
    typename Nan::Bits fraction = Nan::kUsualFraction;
    if (Accept("(")) {
      const std::string_view text = lexer_.next().text;
      if (!Sees(Kind::kNumber) || !text.starts_with("0x") ||
          ParseAll(text.substr(2), fraction, 16) != std::errc() ||
          fraction == 0 || fraction > Nan::kFraction) {
        Expected("the bits of a NaN's fraction, such as 0x1");
      }
      lexer_.Take();
      Expect(")");
    }
    const typename Nan::Bits bits =
        (negative ? Nan::kSign : 0) | Nan::kExponent | fraction;
    return std::bit_cast<Float>(bits);
  }

  // Items have commas between them, and may have one after the last.
  void ParseList(std::string_view open, std::string_view close,
                 FunctionRef<void()> parse_item) {
    Expect(open);
    while (!Accept(close)) {
      parse_item();
      if (!Sees(close) && !Accept(",")) Expected("',' or " + Quoted(close));
    }
  }

  std::string ParseVariable() { return AsVariable(TakeName("a variable")); }

  static std::string AsVariable(const Token& name) {
    return name.kind == Kind::kWord && name.text == io::kOmitted ? ""
                                                                 : name.text;
  }

  // Tokens.

  size_t Here() const { return lexer_.next().offset; }
  bool Sees(Kind kind) const { return lexer_.next().kind == kind; }
  bool SeesName() const { return Sees(Kind::kWord) || Sees(Kind::kString); }

  bool Sees(std::string_view word_or_symbol) const {
    return !Sees(Kind::kString) && lexer_.next().text == word_or_symbol;
  }

  bool SeesInteger() const {
    return Sees(Kind::kNumber) && lexer_.next().text.find_first_not_of(
                                      "-0123456789") == std::string::npos;
  }

  bool Accept(std::string_view word_or_symbol) {
    if (!Sees(word_or_symbol)) return false;
    lexer_.Take();
    return true;
  }

  void Expect(std::string_view symbol) {
    if (!Accept(symbol)) Expected(Quoted(symbol));
  }

  Token TakeName(std::string_view what) {
    if (!SeesName()) Expected(what);
    return lexer_.Take();
  }

  void SkipLineEnds() {
    while (Sees(Kind::kLineEnd)) lexer_.Take();
  }

  [[noreturn]] void Expected(std::string_view what) const {
    std::string found = Quoted(lexer_.next().text);
    if (Sees(Kind::kString)) found = "the string " + found;
    if (Sees(Kind::kLineEnd)) found = "the end of the line";
    if (Sees(Kind::kTextEnd)) found = "the end of the text";
    lexer_.FailAt(Here(), StrCat("expected ", what, ", found ", found));
  }

  // Gives a position to errors that come from outside the parser.
  void Blame(size_t offset, FunctionRef<void()> action) const {
    try {
      action();
    } catch (...) {
      RethrowWithContext(lexer_.Where(offset));
    }
  }

  io::Lexer lexer_;
  const OpRegistry* ops_;
  std::vector<size_t> op_offsets_;  // Of each op's type.
  Program program_;
};

}  // namespace

Program ParseProgram(std::string_view text) { return Parser(text).Parse(); }

Program io::ParseKnownOps(std::string_view text, const OpRegistry& ops) {
  return Parser(text, &ops).Parse();
}

}  // namespace weft
