// Models are written in ONNX's text syntax, and what they should become in
// weft's.

#include "weft/framework/io/onnx.h"

#include <filesystem>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include "onnx/defs/parser.h"
#include "weft/framework/io/model.h"
#include "weft/framework/io/text_format.h"
#include "weft/tests/framework/io/scratch.h"
#include "weft/tests/support/testing.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using Role = Persistent::Role;
using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
constexpr ErrorCode kUnsupported = ErrorCode::kUnsupported;

// Importing asks only whether a type is there.
OpRegistry KnownOps() {
  OpRegistry ops;
  for (const char* type :
       {"Add", "Concat", "Constant", "Conv", "Flatten", "Gather", "Gemm",
        "MaxPool", "ReduceSum", "Relu", "Reshape", "Shape", "Softmax",
        "Squeeze", "Tanh", "Unsqueeze", "my.Op"}) {
    ops.Add({.type = type, .lower = [](Rewriter&, const Call&) {
               return std::vector<Value>();
             }});
  }
  return ops;
}

Program Import(const std::string& path) { return ImportOnnx(path, KnownOps()); }

std::string Fixture(const std::string& name) {
  return "tests/fixtures/" + name;
}

onnx::ModelProto Model(const std::string& graph, int opset = 20) {
  const std::string text = StrCat(
      R"(<ir_version: 10, opset_import: ["my": 1, "": )", opset, "]>", graph);
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, text.c_str());
  EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
  return model;
}

onnx::ModelProto AddsWeights() {
  return Model(
      "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }");
}

onnx::TensorProto& Weights(onnx::ModelProto& model) {
  return *model.mutable_graph()->mutable_initializer(0);
}

void MakeExternal(onnx::TensorProto& tensor, const std::string& location,
                  const std::string& offset = "",
                  const std::string& length = "") {
  tensor.clear_float_data();
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair("location", location),
                                   {"offset", offset},
                                   {"length", length}}) {
    if (value.empty()) continue;
    onnx::StringStringEntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
}

class OnnxTest : public ScratchTest {
 protected:
  std::string Save(const onnx::ModelProto& model) const {
    return Write("model/m.onnx", model.SerializeAsString());
  }

  std::string Imported(const onnx::ModelProto& model) const {
    return PrintProgram(Import(Save(model)));
  }

  std::function<void()> Importing(const onnx::ModelProto& model) const {
    return [this, model] { Import(Save(model)); };
  }

  // The float32 values 1.5 and -2, after four other bytes.
  const std::string data_{"....\0\0\xc0\x3f\0\0\0\xc0", 12};
};

TEST_F(OnnxTest, ImportsEachPartOfAGraph) {
  const onnx::ModelProto model = Model(R"(
      g (float[N, ?, 2] x, float[2] w, int64[1] axes) => (float[N] y, float[N] z)
      <float[2] w = {1, -2}, double d = {0.1}, int64[1] axes = {1},
       bool[2] b = {0, 1}, int8[1] i = {-3}> {
        [first] y, , z = my.Op <i = 3, f = 0.5, s = "text", is = [1, 2],
                                fs = [1.0, 2.0], t = uint8[1] {7}> (x, , w)
      })");
  EXPECT_EQ(Imported(model), PrintProgram(ParseProgram(R"(weft 1
      input x: float32[N, ?, 2]
      persistent w = float32[2] {1, -2}
      persistent d = float64[] {0.1}
      axes = Constant() {value = int64[1] {1}}
      b = Constant() {value = bool[2] {false, true}}
      i = Constant() {value = int8[1] {-3}}
      y, _, z = my.Op(x, _, w) {i = 3, f = 0.5, s = "text", is = [1, 2],
                                fs = [1.0, 2.0], t = uint8[1] {7}} name "first"
      output y, z)")));
}

TEST_F(OnnxTest, BothExportersGiveTheSameWeightsAndOneGivesRoles) {
  for (const std::string model : {"mlp", "cnn"}) {
    const Program script =
        LoadProgram(Fixture(model + "_torchscript.onnx"), KnownOps());
    const Program dynamo = Import(Fixture(model + "_dynamo.onnx"));
    const std::vector<Input> inputs = {
        {"x", DataType::kFloat32, {"batch", 1, 28, 28}}};
    EXPECT_EQ(script.inputs(), inputs);
    EXPECT_EQ(dynamo.inputs(), inputs);

    std::vector<Persistent> expected = script.persistents();
    ASSERT_GE(expected.size(), 8);
    for (Persistent& persistent : expected) {
      EXPECT_EQ(persistent.role, Role::kUnmarked);
      persistent.role = Role::kParameter;
    }
    EXPECT_THAT(dynamo.persistents(),
                ::testing::UnorderedElementsAreArray(expected));
    EXPECT_TRUE(ParseProgram(PrintProgram(dynamo)) == dynamo);
  }
}

TEST_F(OnnxTest, TheGraphSignatureMarksBuffers) {
  onnx::ModelProto model = Model(R"(g () => (float a)
      <float a = {1}, float b = {1}, float c = {1}, float d = {1}> {})");
  auto& entry = *model.mutable_graph()->add_metadata_props();
  entry.set_key("pkg.torch.export.ExportedProgram.graph_signature");
  entry.set_value(
      "\n# inputs\np_a: PARAMETER target='a'\n"
      "b_b: BUFFER target='b' persistent=True\n"
      "c_c: CONSTANT_TENSOR target='c'\n");
  EXPECT_THAT(Imported(model),
              AllOf(HasSubstr("parameter a"), HasSubstr("buffer b"),
                    HasSubstr("buffer c"), HasSubstr("persistent d")));
}

TEST_F(OnnxTest, OpsKeepTheMeaningOfTheFilesOpset) {
  // Since opset 13 the axes are an input.
  const Program sum = Import(Save(Model(
      "g (float[2, 3] x) => (float[2, 1] y) { y = ReduceSum <axes = [1]> (x) }",
      11)));
  ASSERT_EQ(sum.ops().size(), 2);
  EXPECT_EQ(sum.ops()[0].attributes.GetTensor("value"),
            Tensor::Of<int64_t>({1}, {1}));
  EXPECT_THAT(sum.ops()[1].inputs,
              ::testing::ElementsAre("x", sum.ops()[0].outputs[0]));

  // Before it, Softmax took all axes from the second on as one.
  const std::string body = " { h = Relu(x) y = Softmax(h) }";
  const std::string cube = "g (float[2, 3, 4] x) => (float[2, 3, 4] y)" + body;
  EXPECT_THAT(Imported(Model(cube, 11)), HasSubstr("Flatten(h) {axis = 1}"));
  EXPECT_THAT(Imported(Model(cube, 25)), HasSubstr("y = Softmax(h)\n"));
  EXPECT_THAT(
      Imported(Model("g (float[2, 3] x) => (float[2, 3] y)" + body, 11)),
      HasSubstr("y = Softmax(h) {axis = -1}"));
}

TEST_F(OnnxTest, InlinesFunctionsAlsoOfAnotherOpset) {
  for (const int opset : {20, 13}) {
    const onnx::ModelProto model = Model(StrCat(R"(
        g (float[2] x) => (float[2] y) { y = my.Outer <k = 0> (x) }
        <domain: "my", opset_import: ["my": 1]>
        Outer <k> (a) => (b) { b = my.Inner <n: int = @k> (a) }
        <domain: "my", opset_import: ["": )",
                                                opset, R"(]>
        Inner <n> (c) => (d) { d = Flatten <axis: int = @n> (c) })"));
    EXPECT_THAT(Imported(model), HasSubstr("\ny = Flatten(x) {axis = 0}"));
  }
}

TEST_F(OnnxTest, ConvertsAnOpsetThatOnlyAFunctionImports) {
  onnx::ModelProto model = Model(R"(
      g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = my.F(x) }
      <domain: "my", opset_import: ["": 11]> F (a) => (b) { b = Softmax(a) })");
  model.mutable_opset_import()->RemoveLast();
  EXPECT_THAT(Imported(model), HasSubstr("Flatten(x) {axis = 1}"));
}

TEST_F(OnnxTest, ListsAllUnknownOpsAtOnce) {
  EXPECT_THAT(Importing(Model(R"(
      g (float[2] x, bool c) => (float[2] y) <float16[1] h = {0}> {
        a = Erf(x)
        b = NotInOnnx(a)
        d = other.Op <names = ["a", "b"]> (b)
        e = my.Function(d)
        y = If(c) <then_branch = t () => (float[2] r) { r = Sin(e) },
                   else_branch = f () => (float[2] r) { r = Relu(e) }>
      }
      <domain: "my", opset_import: ["": 20]> Function (a) => (b) { b = Cos(a) }
      <domain: "my", opset_import: ["": 20]> Unused (a) => (b) { b = Tan(a) })")),
              ThrowsError(kUnsupported,
                          "m.onnx': unknown ops: 'Cos', 'Erf', 'If', "
                          "'NotInOnnx', 'Sin', 'other.Op'"));
}

TEST_F(OnnxTest, RefusesWhatItCannotRepresentOrIsInvalid) {
  const std::string head = "g (float[2] x) => (float[2] y)";
  const std::vector<std::tuple<onnx::ModelProto, ErrorCode, std::string>>
      cases = {
          {Model(head + "{ y = Relu(x) }", 26), kUnsupported, "uses opset 26"},
          {Model("g (float16[2] x) => (float16[2] x) {}"), kUnsupported,
           "input 'x': element type FLOAT16"},
          {Model("g (seq(float[2]) x) => (seq(float[2]) x) {}"), kUnsupported,
           "input 'x': only dense tensors"},
          {Model(head + "<int16[1] w = {1}> { y = Relu(x) }"), kUnsupported,
           "initializer 'w': element type INT16"},
          {Model(head + R"({ y = my.Op <k = ["a"]> (x) })"), kUnsupported,
           "attribute 'k': attributes of the kind STRINGS"},
          {Model(head + "{ y = Relu(nothing) }"), kInvalid, "'nothing'"},
          {Model(head + "{ y = Relu(x, x) }"), kInvalid,
           "not a valid ONNX model"},
          {Model(head + "<float[1000000000000] w = {1}> { y = Relu(x) }"),
           kInvalid, "calls for 1000000000000 elements"},
          {Model(head + "<int8[1] w = {300}> { y = Relu(x) }"), kInvalid,
           "300 does not fit in int8"},
          {Model(head + R"({ y = my.F(x) }
           <domain: "my", opset_import: ["my": 1]> F (a) => (b) { b = my.F(a) })"),
           kInvalid, "Cycle"},
          {Model(head + R"({ y = my.F(x) }
           <domain: "my", opset_import: ["": 13]> F (a) => (b) { c = Relu(a) })"),
           kInvalid, "function 'F' never writes its output 'b'"},
      };
  for (const auto& [model, code, message] : cases) {
    EXPECT_THAT(Importing(model), ThrowsError(code, message));
  }

  onnx::ModelProto model = AddsWeights();
  Weights(model).clear_float_data();
  Weights(model).set_raw_data("short");
  EXPECT_THAT(Importing(model), ThrowsError(kInvalid, "there are 5 bytes"));
  EXPECT_THAT([&] { Import(Path("none.onnx")); },
              ThrowsError(ErrorCode::kNotFound, "none.onnx"));
}

TEST_F(OnnxTest, EveryTruncationIsAnErrorThatNamesTheFile) {
  const std::string bytes = AddsWeights().SerializeAsString();
  for (size_t size = 0; size < bytes.size(); ++size) {
    const std::string path = Write("cut.onnx", bytes.substr(0, size));
    EXPECT_THAT([&] { Import(path); }, ThrowsError(kInvalid, path)) << size;
  }
}

TEST_F(OnnxTest, DamageNeitherCrashesNorPrints) {
  const std::string bytes = Model(R"(
      g (float[N, 2] x) => (float[N] y) <float[2] w = {1, 2}> {
        a = Add(x, w)
        y = ReduceSum <axes = [1], keepdims = 0> (a)
      })",
                                  11)
                                .SerializeAsString();
  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  std::vector<ErrorCode> codes;
  for (size_t i = 0; i < bytes.size(); ++i) {
    for (const int mask : {0x01, 0x08, 0x80}) {
      std::string damaged = bytes;
      damaged[i] = static_cast<char>(damaged[i] ^ mask);
      try {
        Import(Write("damaged.onnx", damaged));
      } catch (const Error& error) {
        codes.push_back(error.code());
      }
    }
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "");
  EXPECT_GT(codes.size(), bytes.size());
  EXPECT_THAT(codes, ::testing::Each(::testing::AnyOf(kInvalid, kUnsupported)));
}

TEST_F(OnnxTest, FindsExternalDataFromAnyWorkingDirectory) {
  onnx::ModelProto model = Model(R"(g () => (float[2] y) <float[2] w = {0, 0}> {
      y = Constant <value = float[1] {0}> () })");
  MakeExternal(Weights(model), "weights/..data", "4");
  MakeExternal(*model.mutable_graph()
                    ->mutable_node(0)
                    ->mutable_attribute(0)
                    ->mutable_t(),
               "./weights/..data", "8", "4");
  Write("model/weights/..data", data_);
  const std::string text = Imported(model);
  EXPECT_THAT(text, AllOf(HasSubstr("w = float32[2] {1.5, -2}"),
                          HasSubstr("value = float32[1] {-2}")));

  const fs::path start = fs::current_path();
  fs::current_path(Path("model"));
  EXPECT_NO_THROW(EXPECT_EQ(PrintProgram(Import("m.onnx")), text));
  fs::current_path(start);

  // A link to the model alone, and then links to both of its files.
  fs::create_symlink(Path("model/m.onnx"), Path("link.onnx"));
  EXPECT_EQ(PrintProgram(Import(Path("link.onnx"))), text);
  fs::rename(Path("model/weights"), Path("model/blobs"));
  fs::create_directory_symlink(Path("model/blobs"), Path("weights"));
  EXPECT_EQ(PrintProgram(Import(Path("link.onnx"))), text);
}

TEST_F(OnnxTest, RefusesExternalDataOutsideTheFolderOrTheFile) {
  Write("model/data", data_);
  Write("model2/data", data_);
  fs::create_symlink("../model2/data", Path("model/file_link"));
  fs::create_directory_symlink("../model2", Path("model/folder_link"));
  const std::vector<std::vector<std::string>> cases = {
      {"../model2/data", "4", "8", "outside the model's folder"},
      {"../missing", "4", "8", "outside the model's folder"},
      {"file_link", "4", "8", "outside the model's folder"},
      {"folder_link/data", "4", "8", "outside the model's folder"},
      {Path("model2/data"), "4", "8", "relative to the model's folder"},
      {".", "4", "8", "not a regular file"},
      {"", "4", "8", "no valid location"},
      {"data", "5", "8", "past the end"},
      {"data", "18446744073709551615", "8", "past the end"},
      {"data", "-4", "8", "not a size"},
      {"data", "4", "1000000000000", "takes 8 bytes"},
  };
  for (const std::vector<std::string>& c : cases) {
    onnx::ModelProto model = AddsWeights();
    MakeExternal(Weights(model), c[0], c[1], c[2]);
    EXPECT_THAT(Importing(model), ThrowsError(kInvalid, c[3])) << c[0];
  }
  onnx::ModelProto model = AddsWeights();
  MakeExternal(Weights(model), "missing");
  EXPECT_THAT(Importing(model), ThrowsError(ErrorCode::kNotFound, "'missing'"));
}

TEST_F(OnnxTest, SavingOverTheOriginalChangesOnlyTheValues) {
  onnx::ModelProto model = AddsWeights();
  model.set_doc_string("Kept.");
  const std::string path = Save(model);
  SaveOnnx(path, path, {{"w", Tensor::Of<float>({2}, {1.5, -2})}});
  Weights(model).clear_float_data();
  Weights(model).set_raw_data(data_.substr(4));
  EXPECT_EQ(Contents(path), model.SerializeAsString());
}

TEST_F(OnnxTest, ASavedModelNeedsNoExternalData) {
  const std::string original = Fixture("cnn_dynamo.onnx");
  const Program before = Import(original);
  std::vector<Persistent> expected = before.persistents();
  Persistent& changed = expected[0];
  changed.initial = RandomTensor(changed.initial.type(), 1);
  SaveOnnx(Path("out.onnx"), original, {{changed.name, changed.initial}});
  const Program after = Import(Path("out.onnx"));
  EXPECT_EQ(after.persistents(), expected);
  EXPECT_EQ(after.ops(), before.ops());
}

TEST_F(OnnxTest, RefusesToSaveValuesThatTheModelHasNoPlaceFor) {
  const std::string path = Save(AddsWeights());
  const auto saving = [&](const std::string& name) {
    return [&, name] { SaveOnnx(path, path, {{name, Tensor()}}); };
  };
  EXPECT_THAT(saving("v"), ThrowsError(ErrorCode::kNotFound, "'v'"));
  EXPECT_THAT(saving("w"), ThrowsError(kInvalid, "'w' is float32[2], but"));
  EXPECT_EQ(Contents(path), AddsWeights().SerializeAsString());
}

}  // namespace
}  // namespace weft
