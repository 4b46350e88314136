// Splits the text format into tokens, one ahead of the parser. Comments are
// dropped, and so are line ends inside brackets.

#ifndef WEFT_FRAMEWORK_IO_TEXT_LEXER_H_
#define WEFT_FRAMEWORK_IO_TEXT_LEXER_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace weft::io {

struct Token {
  enum class Kind { kWord, kNumber, kString, kSymbol, kLineEnd, kTextEnd };

  Kind kind = Kind::kTextEnd;
  std::string text;  // A string's is without quotes and escapes.
  size_t offset = 0;
};

class Lexer {
 public:
  // `text` must outlive the lexer.
  explicit Lexer(std::string_view text);

  const Token& next() const { return next_; }
  Token Take();

  // "line 3, column 7", counting characters from 1.
  std::string Where(size_t offset) const;

  // Throws kInvalidArgument.
  [[noreturn]] void FailAt(size_t offset, std::string_view message) const;

 private:
  char Current() const {
    return offset_ < text_.size() ? text_[offset_] : '\0';
  }

  Token Scan();
  void SkipBlanks();
  std::string ScanWord();
  std::string ScanNumber();
  std::string ScanString();
  char ScanEscape();

  std::string_view text_;
  size_t offset_ = 0;
  int open_brackets_ = 0;
  Token next_;
};

}  // namespace weft::io

#endif  // WEFT_FRAMEWORK_IO_TEXT_LEXER_H_
