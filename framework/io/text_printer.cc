#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "weft/framework/io/text_format.h"
#include "weft/framework/io/text_syntax.h"
#include "weft/framework/io/utf8.h"
#include "weft/platform/strings.h"

namespace weft {
namespace {

constexpr size_t kElementsPerLine = 8;

template <typename Range, typename Print>
std::string PrintEach(const Range& items, const Print& print) {
  std::string text;
  std::string_view separator;
  for (const auto& item : items) {
    text += StrCat(separator, print(item));
    separator = ", ";
  }
  return text;
}

// For a float, the shortest digits that read back as the same.
template <typename T, typename... Base>
std::string Digits(T value, Base... base) {
  std::array<char, 32> digits{};
  char* begin = digits.data();
  return {begin,
          std::to_chars(begin, begin + digits.size(), value, base...).ptr};
}

std::string PrintString(std::string_view value) {
  std::string text = "\"";
  while (!value.empty()) {
    const char c = value[0];
    const size_t length = io::FirstPrintable(value).length;
    if (c == '"' || c == '\\') {
      text += {'\\', c};
    } else if (c == '\n' || c == '\t') {
      text += c == '\n' ? "\\n" : "\\t";
    } else if (length > 0) {
      text += value.substr(0, length);
    } else {
      const auto byte = static_cast<uint8_t>(c);
      text += StrCat("\\x", Digits(byte / 16, 16), Digits(byte % 16, 16));
    }
    value.remove_prefix(std::max<size_t>(length, 1));
  }
  return text + '"';
}

std::string PrintName(std::string_view name) {
  const bool is_word = !name.empty() && io::StartsWord(name[0]) &&
                       std::ranges::all_of(name, io::ContinuesWord);
  return is_word && name != io::kOmitted ? std::string(name)
                                         : PrintString(name);
}

std::string PrintVariable(std::string_view name) {
  return name.empty() ? std::string(io::kOmitted) : PrintName(name);
}

// The number with the fewest digits that rounds to `value`.
template <typename Short>
double Shortest(Short value) {
  const double exact = value;
  for (int precision = 1;; ++precision) {
    const std::string text =
        Digits(exact, std::chars_format::general, precision);
    double rounded = 0;
    std::from_chars(text.data(), text.data() + text.size(), rounded);
    if (Short(rounded) == exact) return rounded;
  }
}

template <typename Float>
std::string PrintNan(Float value) {
  using Nan = io::NanLayout<Float>;
  const auto bits = std::bit_cast<typename Nan::Bits>(value);
  const auto fraction = bits & Nan::kFraction;
  const std::string text = (bits & Nan::kSign) != 0 ? "-nan" : "nan";
  return fraction == Nan::kUsualFraction
             ? text
             : StrCat(text, "(0x", Digits(fraction, 16), ')');
}

template <typename T>
std::string PrintElement(T value) {
  if constexpr (io::kIsFloat<T>) {
    if (std::isnan(+value)) return PrintNan(value);
  }
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (kIsShortFloat<T>) {
    return Digits(Shortest(value));
  } else {
    return Digits(value);
  }
}

// Compares bits, so that 0 differs from -0 and a NaN equals itself.
bool IsFilled(const Tensor& tensor) {
  if (tensor.size() < 2) return false;
  const auto* bytes = static_cast<const char*>(tensor.data());
  const size_t step = SizeOf(tensor.dtype());
  return std::memcmp(bytes, bytes + step, tensor.bytes() - step) == 0;
}

std::string PrintValue(const Tensor& tensor) {
  std::string text = ToString(tensor.type());
  DispatchAll(tensor.dtype(), [&]<typename T>(T) {
    const std::span<const T> elements = tensor.elements<T>();
    if (IsFilled(tensor)) {
      text += " filled " + PrintElement(elements[0]);
    } else if (elements.size() <= kElementsPerLine) {
      text += StrCat(" {", PrintEach(elements, PrintElement<T>), '}');
    } else {
      text += " {";
      for (size_t i = 0; i < elements.size(); ++i) {
        text += StrCat(i % kElementsPerLine == 0 ? "\n  " : " ",
                       PrintElement(elements[i]), ',');
      }
      text += "\n}";
    }
  });
  return text;
}

// An attribute has no declared type, so a float must not look like an integer.
std::string PrintFloat(double value) {
  const std::string text = PrintElement(value);
  return text.find_first_not_of("-0123456789") == std::string::npos
             ? text + ".0"
             : text;
}

std::string PrintValue(int64_t value) { return Digits(value); }
std::string PrintValue(double value) { return PrintFloat(value); }
std::string PrintValue(const std::string& value) { return PrintString(value); }

std::string PrintValue(const std::vector<int64_t>& values) {
  return ToString(values);
}

std::string PrintValue(const std::vector<double>& values) {
  return StrCat(values.empty() ? "floats[" : "[", PrintEach(values, PrintFloat),
                ']');
}

std::string PrintAttribute(const Attributes::Map::value_type& attribute) {
  const auto print = [](const auto& value) { return PrintValue(value); };
  return StrCat(PrintName(attribute.first), " = ",
                std::visit(print, attribute.second));
}

std::string PrintDim(const Dim& dim) {
  if (dim.name.empty()) return dim.size ? Digits(*dim.size) : "?";
  return PrintName(dim.name) + (dim.size ? StrCat(" = ", *dim.size) : "");
}

std::string PrintDevice(const std::optional<int>& device) {
  return device ? StrCat(" on ", *device) : "";
}

std::string PrintInput(const Input& input) {
  return StrCat("input ", PrintName(input.name), ": ", input.dtype, '[',
                PrintEach(input.dims, PrintDim), ']');
}

std::string PrintPersistent(const Persistent& persistent) {
  std::string text;
  for (const auto& [keyword, role] : io::kRoles) {
    if (role == persistent.role) text = keyword;
  }
  return StrCat(text, ' ', PrintName(persistent.name), " = ",
                PrintValue(persistent.initial), PrintDevice(persistent.device));
}

std::string PrintOp(const Op& op) {
  std::string text = PrintEach(op.outputs, PrintVariable);
  if (!text.empty()) text += " = ";
  text +=
      StrCat(PrintName(op.type), '(', PrintEach(op.inputs, PrintVariable), ')');
  if (!op.attributes.entries().empty()) {
    text +=
        StrCat(" {", PrintEach(op.attributes.entries(), PrintAttribute), '}');
  }
  if (!op.name.empty()) text += " name " + PrintString(op.name);
  return text + PrintDevice(op.device);
}

std::string PrintOutput(const std::string& name) {
  return "output " + PrintName(name);
}

}  // namespace

std::string PrintProgram(const Program& program) {
  std::string text = StrCat("weft ", io::kTextVersion, '\n');
  const auto add_paragraph = [&text](const auto& items, const auto& print) {
    if (!items.empty()) text += '\n';
    for (const auto& item : items) text += print(item) + '\n';
  };
  add_paragraph(program.inputs(), PrintInput);
  add_paragraph(program.persistents(), PrintPersistent);
  add_paragraph(program.ops(), PrintOp);
  add_paragraph(program.outputs(), PrintOutput);
  return text;
}

}  // namespace weft
