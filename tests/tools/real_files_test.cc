// Files as people save them, and the mistakes that they make, given to the
// command.

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "onnx/defs/parser.h"
#include "weft/tests/framework/io/file_bytes.h"
#include "weft/tests/tools/command_fixture.h"

namespace weft {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view kLfsPointer =
    "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";

template <typename T>
std::string Bytes(const std::vector<T>& elements, bool big_endian = false) {
  std::string bytes;
  for (const T& element : elements) {
    std::string one(reinterpret_cast<const char*>(&element), sizeof(T));
    if (big_endian) std::ranges::reverse(one);
    bytes += one;
  }
  return bytes;
}

onnx::ModelProto Onnx(const std::string& graph) {
  onnx::ModelProto model;
  const std::string text = R"(<ir_version: 8, opset_import: ["": 17]>)" + graph;
  EXPECT_TRUE(onnx::OnnxParser::Parse(model, text.c_str()).IsOK());
  return model;
}

class RealFilesTest : public CommandTest {
 protected:
  // The scores are the feed, (0, 1), (2, 0) and (0, 0).
  void SetUp() override {
    CommandTest::SetUp();
    WriteModel(R"(input x: float32[batch, 2]
        parameter w = float32[2, 2] {1, 0, 0, 1}
        y = MatMul(x, w)
        output y)");
    Write("x.npy", NpyHeader("<f4", {3, 2}) + Bytes<float>({0, 1, 2, 0, 0, 0}));
    Write("y.npy", NpyHeader("<i8", {3}) + Bytes<int64_t>({1, 1, 0}));
  }

  void ExpectTheLoss(const std::string& arguments) const {
    const double loss =
        (std::log1p(std::exp(-1)) + std::log1p(std::exp(2)) + std::log(2)) / 3;
    EXPECT_NEAR(JsonOutput("train --json " + arguments)["loss"].get<double>(),
                loss, 1e-6)
        << arguments;
  }

  // Ends with this status and message, long before it could have filled memory.
  void ExpectOutOfMemory(const std::string& arguments,
                         const std::string& message) const {
    const Outcome outcome = Weft(arguments);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
};

TEST_F(RealFilesTest, TextMayComeFromAnyEditorAndInAnyScript) {
  Write("m.weft",
        "\xef\xbb\xbfweft 1\r\n# Größe\r\ninput\tвход: float32[批量, 2]\r\n"
        "parameter θ = float32[2, 2] {\r\n\t1, 0,\r\n\t0, 1}\r\n"
        "größe_µ = MatMul(\"вход\", θ)\r\noutput größe_µ");
  ExpectTheLoss("m.weft --feed вход=x.npy --labels y.npy");
}

TEST_F(RealFilesTest, TextThatOnlyLooksRightIsRefusedWhereItIsWrong) {
  const auto expect = [this](const std::string& text,
                             const std::string& message) {
    Write("m.weft", text);
    ExpectRefusal("run m.weft", message);
  };
  expect("weft 1\ninput é\u00a0: bool[]",
         "line 2, column 8: unexpected '\u00a0' (U+00A0)");
  expect("weft 1\ny = A() name “a”",
         "line 2, column 14: unexpected '“' (U+201C)");
  expect("weft 1\ninput caf\xe9: bool[]",
         "line 2, column 10: this is not UTF-8");
  expect({"\xff\xfew\0e\0", 6}, "UTF-16; save it as UTF-8");
  expect("weft 1\nc = Not()\na = Rellu()\nb = Foo()",
         "line 3, column 5: unsupported ops: 'Foo', 'Rellu'");
  expect("weft 1\ninput x: bool[]\ny = Not(x) {axsi = 1}",
         "line 3, column 5: Not has no attribute 'axsi'");
  expect("weft 1\ninput x: bool[]\ny = Not(x)\ny = Not(y, x)",
         "line 4, column 5: the number of inputs of Not must be 1, not 2");
  expect("weft 1\na = Neg(b)\nb = Neg(a)",
         "line 2, column 1: Neg (writing 'a') reads 'b', which nothing has "
         "written");
}

TEST_F(RealFilesTest, FeedsMayBeOfAnyOrderAndWidth) {
  Write("fortran", NpyHeader("<f4", {3, 2}, 128, "True") +
                       Bytes<float>({0, 2, 0, 1, 0, 0}));
  Write("big",
        NpyHeader(">f8", {3, 2}) + Bytes<double>({0, 1, 2, 0, 0, 0}, true));
  for (const std::string feed : {"fortran", "big"}) {
    ExpectTheLoss("m.weft --labels y.npy --feed " + feed);
  }
}

TEST_F(RealFilesTest, LabelsMayBeAnyWholeNumbersAndAColumn) {
  Write("int32", NpyHeader("<i4", {3}) + Bytes<int32_t>({1, 1, 0}));
  Write("uint8", NpyHeader("|u1", {3}) + Bytes<uint8_t>({1, 1, 0}));
  Write("floats", NpyHeader("<f8", {3}) + Bytes<double>({1, 1, 0}));
  Write("column", NpyHeader("<i8", {3, 1}) + Bytes<int64_t>({1, 1, 0}));
  for (const std::string labels : {"int32", "uint8", "floats", "column"}) {
    ExpectTheLoss("m.weft --feed x.npy --labels " + labels);
  }
}

TEST_F(RealFilesTest, PathsMayHaveSpacesAndCapitals) {
  Shell(
      "mkdir 'My Data' && cp m.weft 'My Data/M.WEFT' && cp x.npy 'My Data/X "
      "1.NPY'");
  ExpectTheLoss(
      "'My Data/M.WEFT' --feed 'x=My Data/X 1.NPY' --labels y.npy --out 'My "
      "Data/W.SAFETENSORS'");
  EXPECT_EQ(ReadBack("My Data/W.SAFETENSORS#w").size(), 4);

  Write("M.ONNX", Onnx(R"(g (float[n, 2] x) => (float[n, 2] y)
      <float[2, 2] w = {1, 0, 0, 1}> { y = MatMul(x, w) })")
                      .SerializeAsString());
  ExpectTheLoss("M.ONNX --feed x.npy --labels y.npy --lr 0 --out OUT.ONNX");
  ExpectTheLoss("OUT.ONNX --feed x.npy --labels y.npy");
  Output("run OUT.ONNX --feed x.npy --out Y.SafeTensors");
  EXPECT_EQ(ReadBack("Y.SafeTensors"), ReadBack("x.npy"));
}

TEST_F(RealFilesTest, OnnxNamesMayHoldAnyPunctuationAndWeightsMayBeInputs) {
  onnx::ModelProto model =
      Onnx(R"(g (float[n, 2] a, float[n, 2] b, float[2, 2] w) => (float[n, 2] y)
      <float[2, 2] w = {0.5, 0, 0, 0.5}> { s = Add(a, b)  y = MatMul(s, w) })");
  onnx::GraphProto& graph = *model.mutable_graph();
  const std::vector<std::string> names = {"/in/a,b:0", "say \"x=1\"",
                                          "sum, so far"};
  for (const int i : {0, 1}) {
    graph.mutable_input(i)->set_name(names[i]);
    graph.mutable_node(0)->set_input(i, names[i]);
  }
  graph.mutable_node(0)->set_output(0, names[2]);
  graph.mutable_node(1)->set_input(0, names[2]);
  Write("m.onnx", model.SerializeAsString());

  const std::string job =
      R"(m.onnx --feed 'say "x=1"=x.npy,/in/a,b:0=x.npy' --split '/in/a,b:0,say "x=1":0' --devices cpu:0-1 )";
  ExpectTheLoss(job + "--labels y.npy");
  Output("run " + job + "--fetch 'sum, so far,y' --out out.safetensors");
  EXPECT_EQ(ReadBack("out.safetensors#sum, so far"),
            Tensor::Of<float>({3, 2}, {0, 2, 4, 0, 0, 0}));
  EXPECT_EQ(ReadBack("out.safetensors#y"), ReadBack("x.npy"));
}

TEST_F(RealFilesTest, AListThatReadsInTwoWaysIsRefused) {
  WriteModel("input x: float32[n, 2]\ny = Neg(x)\n\"x,y\" = Abs(x)");
  ExpectRefusal("run m.weft --feed x.npy --fetch x,y",
                "'x,y' may be one name or 2");
  EXPECT_EQ(
      JsonOutput(R"(run m.weft --feed x.npy --json --fetch 'x\,y')")["fetches"]
          .size(),
      1);
  EXPECT_EQ(JsonOutput("run m.weft --feed x.npy --json --fetch y,x")["fetches"]
                .size(),
            2);
}

TEST_F(RealFilesTest, WrongDataIsRefusedWithItsCause) {
  const auto expect = [this](const std::string& labels,
                             const std::string& message) {
    Write("y.npy", labels);
    ExpectRefusal("train m.weft --feed x.npy --labels y.npy", message);
  };
  expect(NpyHeader("<i8", {2}) + Bytes<int64_t>({1, 1}),
         "holds int64[2], but the feeds and the output call for labels of "
         "shape [3]; it has 2 rows, and the feeds have 3");
  expect(NpyHeader("<i8", {3}) + Bytes<int64_t>({1, 2, 0}),
         "classes are 0 to 1");
  expect(NpyHeader("<f4", {3}) + Bytes<float>({1, 0.5, 0}), "0.5");
  expect(NpyHeader("<i8", {3}) + Bytes<int64_t>({1, 1}), "truncated");
  expect(NpyHeader("|O", {3}) + "\x80\x04\x95", "pickled array");
  expect("\x80\x04\x95 and so on", "it is pickled");
  expect(std::string(kLfsPointer), "Git LFS pointer");

  WriteModel(R"(input x: float32[n, 2]
      input ids: int64[n]
      parameter table = float32[2, 2] filled 1
      rows = Gather(table, ids)
      y = Add(x, rows)
      output y)");
  Write("ids", NpyHeader("<i8", {2}) + Bytes<int64_t>({1, 1}));
  ExpectRefusal("run m.weft --feed x=x.npy,ids=ids", "rows");
  Write("ids", NpyHeader("<i8", {3}) + Bytes<int64_t>({1, 7, 1}));
  ExpectRefusal("run m.weft --feed x=x.npy,ids=ids", "7 is out of range");
}

TEST_F(RealFilesTest, WrongModelsAreRefusedWithTheirCause) {
  Write("cycle.onnx", Onnx(R"(g (float[2] x) => (float[2] y) {
      y = Neg(a)  a = Add(x, c)  b = Neg(a)  c = Neg(b) })")
                          .SerializeAsString());
  ExpectRefusal("plan cycle.onnx",
                "cycle: 'a' needs 'c' which needs 'b' which needs 'a'");
  Write("unsorted.onnx",
        Onnx("g (float[2] x) => (float[2] y) { y = Neg(a)  a = Neg(x) }")
            .SerializeAsString());
  ExpectRefusal("plan unsorted.onnx", "topologically sorted");

  Shell(
      "head -c 1000 fixtures/cnn_torchscript.onnx >cut.onnx; cp "
      "fixtures/cnn_dynamo.onnx .");
  ExpectRefusal("plan cut.onnx", "truncated");
  for (const std::string name : {"a.onnx", "a.weft", "cnn_dynamo.onnx.data"}) {
    Write(name, std::string(kLfsPointer));
    ExpectRefusal("plan " + name.substr(0, name.find(".data")),
                  "Git LFS pointer");
  }
}

TEST_F(RealFilesTest, ADamagedProfileIsRefusedWhereItIsWrong) {
  Write("p.json", "{\"a\": 1,\n ?}");
  ExpectRefusal("report p.json", "not valid JSON at line 2, column 2");
}

TEST_F(RealFilesTest, WhatIsBeyondALimitIsRefusedAtOnce) {
  const Shape axes(65, 1);
  Write("deep.npy", NpyHeader("|u1", axes, 320) + "1");
  ExpectRefusal("run m.weft --feed deep.npy",
                "65 axes is beyond the limit of 64");
  Write("vast.npy", NpyHeader("|u1", {1 << 30, 1 << 30}));
  ExpectRefusal("run m.weft --feed vast.npy", "the limit is 2^48 elements");
  const std::string nest = "{\"a\":" + std::string(1000, '[');
  Write("nest", LittleEndian(nest.size(), 8) + nest);
  ExpectRefusal("run m.weft --feed nest", "nests deeper than the limit of 100");
  Write("nest", nest);
  ExpectRefusal("report nest", "nests deeper than the limit of 100");
  ExpectRefusal("run m.weft --devices cpu:0-1023,0", "more than 1024 devices");
  Shell("truncate -s 3G long.onnx");
  ExpectRefusal("run long.onnx", "longer than the limit of 2147483647 bytes");

  WriteModel(StrCat("input x: bool[", Join(axes), "]"));
  ExpectRefusal("run m.weft", "line 2, column 7: input 'x' has 65 axes");
  WriteModel("parameter w = float32[10000000, 10000000] filled 1");
  ExpectOutOfMemory("run m.weft", "line 2, column 15: the host has no room");
}

// Each device's 4 GiB would be granted, and the process killed on touching all.
TEST_F(RealFilesTest, SoIsAPlanThatCannotFitInMemory) {
  WriteModel(R"(input x: float32[n, 1]
      wide = Constant() {value_ints = [1, 1073741824]}
      y = Expand(x, wide)
      sum = ReduceSum(y)
      output sum)");
  WriteTensor("x", Tensor::Filled({DataType::kFloat32, {1024, 1}}, 1));
  ExpectOutOfMemory("run m.weft --feed x --devices cpu:0-1023",
                    "MiB of host memory, and this process can have");
}

}  // namespace
}  // namespace weft
