#include "weft/framework/io/text_lexer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <utility>

#include "weft/framework/io/text_syntax.h"
#include "weft/framework/io/utf8.h"
#include "weft/platform/error.h"

namespace weft::io {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

bool IsOneOf(char c, std::string_view set) {
  return set.find(c) != std::string_view::npos;
}

// What word processors and input methods put in place of ASCII's spaces,
// quotes, signs and brackets. In a bare name, it would pass unnoticed.
constexpr auto kLookalikes = std::to_array<std::pair<uint32_t, uint32_t>>({
    {0x00a0, 0x00b4},
    {0x00b6, 0x00bf},
    {0x2000, 0x206f},
    {0x2212, 0x2212},
    {0x3000, 0x3003},
    {0xfeff, 0xff0f},
    {0xff1a, 0xff20},
});

// The length of the letter beyond ASCII that `text` starts with, or 0.
size_t ForeignLetter(std::string_view text) {
  if (text.empty()) return 0;
  const Character first = FirstPrintable(text);
  const bool deceives =
      std::ranges::any_of(kLookalikes, [&](const auto& range) {
        return first.code >= range.first && first.code <= range.second;
      });
  return first.code < 0x80 || deceives ? 0 : first.length;
}

std::string WhyUnexpected(std::string_view text) {
  const Character first = FirstPrintable(text);
  const bool is_ascii = static_cast<uint8_t>(text[0]) < 0x80;
  if (!is_ascii && first.length == 0) return "this is not UTF-8 text";
  std::string shown = Quoted(text.substr(0, is_ascii ? 1 : first.length));
  if (!is_ascii) {
    shown += " (U+";
    for (const uint32_t shift : {12, 8, 4, 0}) {
      shown += "0123456789ABCDEF"[first.code >> shift & 0xfU];
    }
    shown += ')';
  }
  return StrCat("unexpected ", shown,
                "; a name that has it needs double quotes");
}

}  // namespace

Lexer::Lexer(std::string_view text) : text_(text) {
  if (text_.starts_with(kByteOrderMark)) {
    text_.remove_prefix(kByteOrderMark.size());
  }
  if (text_.starts_with("\xff\xfe") || text_.starts_with("\xfe\xff")) {
    FailAt(0, "the text is in UTF-16; save it as UTF-8");
  }
  next_ = Scan();
}

Token Lexer::Take() { return std::exchange(next_, Scan()); }

std::string Lexer::Where(size_t offset) const {
  size_t line = 1;
  size_t column = 1;
  for (const char c : text_.substr(0, offset)) {
    if (c == '\n') {
      ++line;
      column = 1;
    } else if ((static_cast<uint8_t>(c) & 0xc0U) != 0x80) {
      ++column;  // Not the continuation of a UTF-8 character.
    }
  }
  return StrCat("line ", line, ", column ", column);
}

void Lexer::FailAt(size_t offset, std::string_view message) const {
  Fail(ErrorCode::kInvalidArgument, Where(offset), ": ", message);
}

Token Lexer::Scan() {
  SkipBlanks();
  const size_t start = offset_;
  if (start == text_.size()) return {Token::Kind::kTextEnd, "", start};

  const char c = Current();
  if (c == '"') return {Token::Kind::kString, ScanString(), start};
  if (IsDigit(c) || c == '-' || c == '.') {
    return {Token::Kind::kNumber, ScanNumber(), start};
  }
  if (StartsWord(c) || ForeignLetter(text_.substr(start)) > 0) {
    return {Token::Kind::kWord, ScanWord(), start};
  }
  ++offset_;
  if (c == '\n') return {Token::Kind::kLineEnd, "", start};

  if (IsOneOf(c, "([{")) {
    ++open_brackets_;
  } else if (IsOneOf(c, ")]}")) {
    --open_brackets_;
  } else if (!IsOneOf(c, ",:=?")) {
    FailAt(start, WhyUnexpected(text_.substr(start)));
  }
  return {Token::Kind::kSymbol, {c}, start};
}

void Lexer::SkipBlanks() {
  while (true) {
    const char c = Current();
    if (c == '#') {
      offset_ = std::min(text_.find('\n', offset_), text_.size());
    } else if (IsOneOf(c, " \t\r") || (c == '\n' && open_brackets_ > 0)) {
      ++offset_;
    } else {
      return;
    }
  }
}

std::string Lexer::ScanWord() {
  const size_t start = offset_;
  while (const size_t length = ContinuesWord(Current())
                                   ? 1
                                   : ForeignLetter(text_.substr(offset_))) {
    offset_ += length;
  }
  return std::string(text_.substr(start, offset_ - start));
}

// Takes all that could belong to a number. The parser, which knows the type,
// decides whether it is one.
std::string Lexer::ScanNumber() {
  const size_t start = offset_++;
  while (ContinuesWord(Current()) ||
         (IsOneOf(Current(), "+-") && IsOneOf(text_[offset_ - 1], "eE"))) {
    ++offset_;
  }
  return std::string(text_.substr(start, offset_ - start));
}

std::string Lexer::ScanString() {
  const size_t start = offset_++;
  std::string value;
  while (offset_ < text_.size() && Current() != '\n') {
    const char c = text_[offset_++];
    if (c == '"') return value;
    value += c == '\\' ? ScanEscape() : c;
  }
  FailAt(start, "this string does not end on its line");
}

char Lexer::ScanEscape() {
  const size_t backslash = offset_ - 1;
  const char c = Current();
  ++offset_;
  if (c == '\\' || c == '"') return c;
  if (c == 'n') return '\n';
  if (c == 't') return '\t';
  if (c == 'x' && offset_ + 2 <= text_.size()) {
    const char* digits = &text_[offset_];
    offset_ += 2;
    uint8_t byte = 0;
    if (std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      return static_cast<char>(byte);
    }
  }
  FailAt(backslash, R"(the escapes are \\, \", \n, \t and \xHH)");
}

}  // namespace weft::io
