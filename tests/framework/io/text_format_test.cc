#include "weft/framework/io/text_format.h"

#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "weft/framework/io/model.h"
#include "weft/tests/framework/io/scratch.h"
#include "weft/tests/support/testing.h"

namespace weft {

namespace {

using Floats = std::vector<double>;
using Ints = std::vector<int64_t>;
using Role = Persistent::Role;
using ::testing::HasSubstr;
using TextFormatTest = ScratchTest;

constexpr const char* kVersion1 = "tests/framework/io/data/version_1.weft";
constexpr float kInf = std::numeric_limits<float>::infinity();

float FromBits(uint32_t bits) { return std::bit_cast<float>(bits); }

Program WhatVersion1Says() {
  Dim named_and_fixed = "n";
  named_and_fixed.size = 3;
  Program p;
  p.AddInput({"x", DataType::kFloat32, {"batch", 2}});
  p.AddInput({"input", DataType::kInt64, {"", "any name", named_and_fixed}});
  p.AddInput({"flag", DataType::kBool});
  p.AddPersistent({"fc.weight",
                   Tensor::Of<float>({2, 2}, {0.5, -1, 2e-3F, 0.25}),
                   Role::kParameter});
  p.AddPersistent(
      {"/mean", Tensor::Of<double>({3}, {-0.0, -0.0, -0.0}), Role::kBuffer, 2});
  p.AddPersistent(
      {"special",
       Tensor::Of<float>({5}, {kInf, -kInf, FromBits(0x7fc00000),
                               FromBits(0xffc00000), FromBits(0x7f800001)})});
  p.AddPersistent({"_", Tensor::Of<int8_t>({2}, {-128, 127})});
  p.AddPersistent({"bytes", Tensor::Of<uint8_t>({}, {255})});
  p.AddPersistent({"none", Tensor::Of<int32_t>({0, 4}, {})});
  p.AddPersistent({"mask", Tensor::Of<bool>({2}, {true, false})});
  p.AddOp({"Gemm",
           {"x", "fc.weight", ""},
           {"y"},
           {{"transB", 1}, {"alpha", 1.0}},
           "fc1",
           1});
  p.AddOp({"Relu", {"y"}, {"y"}, {}, "again", 0});
  p.AddOp({"my.domain.Split",
           {"y", "input"},
           {"output", "", "a \"b\"\t\\\n\xff é"}});
  p.AddOp({"Constant",
           {},
           {"c"},
           {{"value", Tensor::Of<int64_t>({1}, {INT64_MIN})},
            {"ints", Ints{1, -2}},
            {"floats", Floats{1, 2.5}},
            {"no_ints", Ints()},
            {"no_floats", Floats()},
            {"two words", "text"},
            {"limit", double{-kInf}}}});
  p.AddOp({"Log it", {"c"}, {}});
  for (const char* name : {"y", "output", "c"}) p.AddOutput(name);
  return p;
}

void ExpectRoundTrip(const Program& program) {
  const std::string text = PrintProgram(program);
  const Program parsed = ParseProgram(text);
  EXPECT_EQ(parsed, program);
  EXPECT_EQ(PrintProgram(parsed), text);
}

TEST_F(TextFormatTest, Version1KeepsItsMeaning) {
  EXPECT_EQ(ParseProgram(Contents(kVersion1)), WhatVersion1Says());
}

TEST_F(TextFormatTest, EveryFeatureSurvivesPrinting) {
  ExpectRoundTrip(WhatVersion1Says());
  ExpectRoundTrip(Program());
}

TEST_F(TextFormatTest, PrintsReadably) {
  const std::string text = R"(weft 1

input x: float32[batch, ?, 3]

parameter w = float32[3, 3] {
  0.1, 2, 3, 4, 5, 6, 7, 8,
  1e-09,
}
buffer "größe" = int64[1000, 1000] filled 7 on 1
persistent zeros = float32[2] {0, -0}

y, _ = Gemm(x, w, _) {alpha = 2.0, transB = 1} name "fc\x1b" on 1

output y
)";
  EXPECT_EQ(PrintProgram(ParseProgram(text)), text);
}

TEST_F(TextFormatTest, AcceptsWindowsLineEndsAndAByteOrderMark) {
  EXPECT_EQ(ParseProgram("\xef\xbb\xbfweft 1\r\nx = A()\r\n"),
            ParseProgram("weft 1\nx = A()"));
}

TEST_F(TextFormatTest, AnyBitsSurviveInTensors) {
  std::mt19937_64 random(1);
  Program program;
  for (const char* name :
       {"float32", "float64", "int8", "int32", "int64", "uint8"}) {
    // Enough for NaNs and subnormals of both widths to occur.
    std::vector<uint64_t> bits(20000);
    for (uint64_t& word : bits) word = random();
    Tensor tensor({*ParseDataType(name), {std::ssize(bits)}});
    std::memcpy(tensor.data(), bits.data(), tensor.bytes());
    program.AddPersistent({name, tensor});
  }
  ExpectRoundTrip(program);
}

TEST_F(TextFormatTest, EveryShortFloatSurvives) {
  Program program;
  for (const DataType dtype : {DataType::kFloat16, DataType::kBfloat16}) {
    Tensor tensor({dtype, {1 << 16}});
    auto* bits = static_cast<uint16_t*>(tensor.data());
    for (int i = 0; i < tensor.size(); ++i) bits[i] = i;
    program.AddPersistent({ToString(dtype), tensor});
  }
  ExpectRoundTrip(program);
}

TEST_F(TextFormatTest, ShortFloatsAreRoundedAndPrintedInFewDigits) {
  const std::string text =
      "weft 1\n\nbuffer h = float16[5] {0.1, 65500, 6e-08, -inf, nan(0x1)}\n";
  const Program program = ParseProgram(text);
  EXPECT_EQ(std::memcmp(program.persistents()[0].initial.data(),
                        "\x66\x2e\xff\x7b\1\0\0\xfc\1\x7c", 10),
            0);
  EXPECT_EQ(PrintProgram(program), text);
}

TEST_F(TextFormatTest, AnyBitsSurviveInAttributes) {
  // -0, 1, 2^63, the least and the greatest, infinity, and two NaNs.
  for (const uint64_t bits : std::vector<uint64_t>{
           0x8000000000000000, 0x3ff0000000000000, 0x43e0000000000000, 1,
           0x7fefffffffffffff, 0x7ff0000000000000, 0x7ff8000000000000,
           0xfff000000000000e}) {
    const auto value = std::bit_cast<double>(bits);
    Program program;
    program.AddOp({"A", {}, {}, {{"one", value}, {"list", Floats{value}}}});
    const Program parsed = ParseProgram(PrintProgram(program));
    const Attributes::Map& got = parsed.ops()[0].attributes.entries();
    EXPECT_EQ(std::bit_cast<uint64_t>(std::get<double>(got.at("one"))), bits);
    EXPECT_EQ(std::bit_cast<uint64_t>(std::get<Floats>(got.at("list"))[0]),
              bits);
  }
}

TEST_F(TextFormatTest, AnyNameSurvivesInEveryPlace) {
  std::vector<std::string> names = {
      "weft",   "input",  "output",   "parameter",    "name",    "on",
      "filled", "nan",    "float32",  "floats",       "true",    "1x",
      "a::b",   "日本語", "\xc0\x80", "\xed\xa0\x80", "\xe2\x82"};
  for (int byte = 0; byte < 256; ++byte) {
    names.emplace_back(1, static_cast<char>(byte));
  }
  for (const std::string& name : names) {
    Program program;
    program.AddInput({name, DataType::kFloat32, {name}});
    program.AddOp({name, {name}, {name}, {{name, name}, {"", ""}}, name, 0});
    program.AddOp({name, {""}, {""}});
    program.AddOp({name, {}, {}});
    program.AddOutput(name);
    ExpectRoundTrip(program);
  }
}

TEST_F(TextFormatTest, PrintsOnlyWellFormedUtf8) {
  Program program;
  program.AddInput({"é\xc0\x80\xed\xa0\x80\xc2\x9b\xe2\x82"});
  EXPECT_THAT(PrintProgram(program),
              HasSubstr(R"("é\xc0\x80\xed\xa0\x80\xc2\x9b\xe2\x82")"));
}

TEST_F(TextFormatTest, NeedsAVersionThatItKnows) {
  EXPECT_THAT([] { ParseProgram("weft 2 @new syntax"); },
              ThrowsError(ErrorCode::kUnsupported, "version 2"));
  for (const char* text : {"", "x = A()", "weft", "weft 0", "weft 1.5"}) {
    EXPECT_THAT([&] { ParseProgram(text); },
                ThrowsError(ErrorCode::kInvalidArgument, "line 1, column"));
  }
}

TEST_F(TextFormatTest, ErrorsGiveLineColumnAndReason) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"inptu x: float32[]", "1: expected '=' after 'inptu'"},
      {"input x: float8[]", "10: expected float16, bfloat16, float32,"},
      {"buffer b = float16[] {65520}",
       "23: expected a number that fits in float16"},
      {"buffer b = float16[] {1e-8}",
       "23: expected a number that fits in float16"},
      {"buffer b = bfloat16[] {nan(0x80)}", "28: expected the bits of a NaN"},
      {"input x: int8[-1]", "7: input 'x' has a negative size"},
      {"input x: int8[1 2]", "17: expected ',' or ']', found '2'"},
      {"buffer b = int8[2] {1}", "12: int8[2] calls for 2 elements, not 1"},
      {"buffer b = int8[9999999999999] {}", "12: int8[9999999999999] calls"},
      {"buffer b = int8[-1] filled 0", "12: shape [-1] has a negative size"},
      {"buffer b = int8[] {128}", "20: expected an integer that fits in int8"},
      {"buffer b = int8[] {1.0}", "20: expected an integer"},
      {"buffer b = bool[] {1}", "20: expected true or false"},
      {"buffer b = float32[] {1e39}", "23: expected a number that fits in"},
      {"buffer b = float32[] {nan(0x800000)}", "27: expected the bits of"},
      {"buffer b = float32[] 1", "22: expected '{' or 'filled'"},
      {"y = A(x)", "1: A (writing 'y') reads 'x', which nothing has written"},
      {"y = A() z = B()", "9: expected the end of the line, found 'z'"},
      {"y = A(", "7: expected a variable, found the end of the text"},
      {"y = A() {k = 1, k = 2}", "17: 'k' is set twice"},
      {"y = A() {k = same}", "14: expected a number, a string in double"},
      {"y = A() {k = -}", "14: expected an integer"},
      {"y = A() on 0 on 1", "14: expected the end of the line"},
      {"\"é\" = A() @", "11: unexpected '@'"},
      {"y = A() name \"open\n\"", "14: this string does not end"},
      {R"("\q" = A())", "2: the escapes are"},
      {R"("\x1" = A())", "2: the escapes are"},
      {"output y", "8: output 'y' is not a variable"},
  };
  for (const auto& [statement, message] : cases) {
    EXPECT_THAT(
        [&] { ParseProgram("weft 1\n# Comment.\n" + statement); },
        ThrowsError(ErrorCode::kInvalidArgument, "line 3, column " + message));
  }
}

TEST_F(TextFormatTest, EveryPrefixParsesOrIsAnErrorWithAPosition) {
  const std::string text = Contents(kVersion1);
  for (size_t size = 0; size < text.size(); ++size) {
    try {
      ExpectRoundTrip(ParseProgram(text.substr(0, size)));
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::kInvalidArgument);
      ASSERT_THAT(error.what(), ::testing::StartsWith("line "));
    }
  }
}

TEST_F(TextFormatTest, LoadProgramNamesTheFile) {
  const OpRegistry ops;
  const auto load = [&](const std::string& path) {
    return [&ops, path] { LoadProgram(path, ops); };
  };
  const std::string text = "weft 1\ninput x: bool[]";
  EXPECT_EQ(LoadProgram(Write("a.WEFT", text), ops), ParseProgram(text));
  EXPECT_THAT(
      load(Write("a.txt", text)),
      ThrowsError(ErrorCode::kInvalidArgument, "a.txt': a model's name"));
  EXPECT_THAT(load(Path("b.weft")),
              ThrowsError(ErrorCode::kNotFound, "b.weft': no such file"));
  EXPECT_THAT(
      load(Write("c.weft", "weft 1\n=")),
      ThrowsError(ErrorCode::kInvalidArgument, "c.weft': line 2, column 1"));
  EXPECT_THAT(
      load(Write("d.weft", "weft 1\nA()\nB()")),
      ThrowsError(ErrorCode::kUnsupported,
                  "d.weft': line 2, column 1: unsupported ops: 'A', 'B'"));
}

TEST_F(TextFormatTest, AnOpThatDrawsNeedNotBeGivenItsKey) {
  OpRegistry ops;
  ops.Add({.type = "Key",
           .draws = [](const Op&) { return true; },
           .lower = [](Rewriter&, const Call& call) { return call.inputs; }});
  EXPECT_NO_THROW(LoadProgram(Write("a.weft", "weft 1\na = Key()"), ops));
  const std::string path = Write("b.weft", "weft 1\na = Key()\nb = Key(a, a)");
  EXPECT_THAT([&] { LoadProgram(path, ops); },
              ThrowsError(ErrorCode::kInvalidArgument,
                          "line 3, column 5: the number of inputs"));
}

}  // namespace
}  // namespace weft
