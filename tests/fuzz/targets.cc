#include "weft/tests/fuzz/targets.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ranges>
#include <stdexcept>

#include "gflags/gflags.h"
#include "weft/framework/io/text_parser.h"
#include "weft/tests/fuzz/files.h"
#include "weft/tests/fuzz/onnx_inputs.h"
#include "weft/tools/cli/flags.h"
#include "weft/tools/cli/names.h"
#include "weft/tools/cli/step_log.h"
#include "weft/weft.h"

namespace weft::fuzz {
namespace {

using Inputs = std::vector<std::string>;

// More would only make each input slower.
constexpr int64_t kMostElements = 1 << 14;
constexpr size_t kMostArenaBytes = 1 << 20;

void Require(bool condition, const std::string& property) {
  if (!condition) throw std::logic_error("expected that " + property);
}

const OpRegistry& Ops() {
  static const OpRegistry ops = BuiltinOps();
  return ops;
}

Inputs DataFiles(std::string_view extension) {
  Inputs files;
  for (const auto& path : List("tests/framework/io/data")) {
    if (path.extension() == extension) files.push_back(Slurp(path));
  }
  return files;
}

// Attributes' values and shapes get past a parser, and are checked only by
// their ops.
void PlanAndRun(const Program& program) {
  past_the_parser = true;
  TensorMap feeds;
  for (const Input& input : program.inputs()) {
    TensorType type{input.dtype};
    for (const Dim& dim : input.dims)
      type.shape.push_back(dim.size.value_or(3));
    if (type.size() > kMostElements) return;
    feeds[input.name] = Tensor::Filled(type, 1);
  }
  const ExecutorOptions options = {
      .devices = ParsePlaces("cpu:0-1"), .threads = 1, .ops = Ops()};
  if (ExplainPlan(program, options, feeds).arena_bytes > kMostArenaBytes)
    return;
  Scope scope;
  ParallelExecutor(program, scope, options).Run(feeds);
}

bool IsSmall(const Program& program) {
  const auto is_small = [](const Tensor* tensor) {
    return tensor == nullptr || tensor->size() <= kMostElements;
  };
  for (const Op& op : program.ops()) {
    for (const auto& [name, value] : op.attributes.entries()) {
      if (!is_small(std::get_if<Tensor>(&value))) return false;
    }
  }
  return std::ranges::all_of(program.persistents(), [&](const auto& each) {
    return is_small(&each.initial);
  });
}

void RequireThatItPrints(const Program& program) {
  try {
    Require(ParseProgram(PrintProgram(program)) == program,
            "a printed program reads back the same");
  } catch (const Error& error) {
    Require(false, StrCat("a printed program parses: ", error.what()));
  }
}

Program WithPosition(const std::function<Program()>& parse) {
  try {
    return parse();
  } catch (const Error& error) {
    Require(std::string_view(error.what()).starts_with("line "),
            StrCat("an error has its position: ", error.what()));
    throw;
  }
}

void ReadText(const std::string& text) {
  const Program program = WithPosition([&] { return ParseProgram(text); });
  if (IsSmall(program)) RequireThatItPrints(program);
  WithPosition([&] { return io::ParseKnownOps(text, Ops()); });
  if (IsSmall(program)) PlanAndRun(program);
}

void ReadOnnx(const std::string& bytes) {
  const Program program = ImportOnnx(AsFile(bytes), Ops());
  if (!IsSmall(program)) return;
  RequireThatItPrints(program);
  PlanAndRun(program);
}

Inputs TextSeeds() {
  Inputs texts = DataFiles(".weft");
  for (const std::string& model : OnnxSeeds()) {
    try {
      texts.push_back(PrintProgram(ImportOnnx(AsFile(model), Ops())));
    } catch (const Error&) {
      // Some of ONNX's cases are beyond weft.
    }
  }
  return texts;
}

// Random bytes seldom spell a number at the edge of a type.
std::string WithAnotherInteger(const std::string& text, std::mt19937& random) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t begin =
      text.find_first_of(kDigits, random() % (text.size() + 1));
  if (begin == std::string::npos) return text;
  const size_t end =
      std::min(text.find_first_not_of(kDigits, begin), text.size());
  return StrCat(text.substr(0, begin), OddInteger(random), text.substr(end));
}

// A changed dot or slash can lead from the model's data to the decoy.
void ReadExternalData(const std::string& entries) {
  const std::string data = "Forty bytes, of which a tensor takes 16.";
  AsFile(data, "model/data");
  AsFile("", "model/sub/empty");
  AsFile(std::string(data.size(), '!'), "data");
  const std::string model = WithExternalData(entries);
  const Program program = ImportOnnx(AsFile(model, "model/input"), Ops());
  const Tensor& tensor = program.persistents().at(0).initial;
  const std::string_view read(static_cast<const char*>(tensor.data()),
                              tensor.type().bytes());

  const std::string words = ' ' + entries;
  const size_t key = words.rfind(" offset=");
  const size_t offset =
      key == std::string::npos ? 0 : std::stoul(words.substr(key + 8));
  const auto has_it = [&](const std::string& file) {
    return offset < file.size() && file.substr(offset, read.size()) == read;
  };
  Require(has_it(data) || has_it(model),
          "external data comes from its offset in a file beside the model");
}

void ReadTensorFile(const std::string& bytes) {
  for (const auto& [name, tensor] : ReadTensors(AsFile(bytes))) {
    Require(tensor.Clone() == tensor, "every element can be read");
  }
}

// With the checksum that docs/formats.md defines, so that the rest is reached.
std::string Sealed(std::string bytes) {
  constexpr std::string_view kKey = R"("weft_crc32":")";
  constexpr size_t kDigits = 8;
  const size_t key = bytes.find(kKey);
  if (key == std::string::npos || key + kKey.size() + kDigits > bytes.size()) {
    return bytes;
  }
  bytes.replace(key + kKey.size(), kDigits, kDigits, '0');
  std::array<char, kDigits + 1> hex{};
  std::snprintf(
      hex.data(), hex.size(), "%08x",
      static_cast<unsigned>(crc32_z(
          0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size())));
  return bytes.replace(key + kKey.size(), kDigits, hex.data());
}

void ReadCheckpoint(const std::string& bytes) {
  const std::string path = AsFile(Sealed(bytes));
  const TensorMap tensors = ReadTensors(path);
  Require(LoadCheckpoint(path).values == tensors,
          "a checkpoint holds what its safetensors file does");
}

Inputs IdxSeeds() {
  using std::string_literals::operator""s;
  Inputs files = DataFiles(".gz");
  files.push_back("\0\0\x08\x02\0\0\0\x02\0\0\0\x03"s + "abcdef");
  files.push_back("\0\0\x0d\x01\0\0\0\x02"s + "12345678");
  return files;
}

Inputs NpzSeeds() {
  Inputs files = DataFiles(".npz");
  // One has arrays of every type, also of those that are refused.
  std::erase_if(files, [](const std::string& file) {
    return file.find("complex") != std::string::npos;
  });
  return files;
}

Inputs ProfileSeeds() {
  const Program program = ParseProgram(R"(weft 1
      input x: float32[n, 2]
      buffer total = float32[] filled 0
      total = ReduceSum(x) {keepdims = 0}
      output total)");
  Scope scope;
  ParallelExecutor executor(program, scope,
                            {.devices = ParsePlaces("cpu:0-1"), .threads = 1});
  Profile profile;
  executor.Run({{"x", Tensor::Filled({.shape = {3, 2}}, 1)}}, {},
               {.profile = &profile});
  return {Slurp("tests/framework/data/profile_1.json"), PrintProfile(profile)};
}

void ReadProfile(const std::string& text) {
  const std::string printed = PrintProfile(ParseProfile(text));
  try {
    Require(PrintProfile(ParseProfile(printed)) == printed,
            "a printed profile reads back the same");
  } catch (const Error& error) {
    Require(false, StrCat("a printed profile parses: ", error.what()));
  }
}

// A list of devices, or else a way to compress.
void ReadSetting(const std::string& text) {
  try {
    const std::vector<Place> places = ParsePlaces(text);
    Require(ParsePlaces(Join(places, ",")) == places,
            "printed places read back the same");
  } catch (const Error&) {
    const Compression compression = ParseCompression(text);
    const Compression again = ParseCompression(ToString(compression));
    Require(again.kind == compression.kind &&
                again.fraction == compression.fraction,
            "a printed compression reads back the same");
  }
}

// As --resume does, with a checkpoint of step 2.
void ContinueLog(const std::string& before) {
  const std::string path = AsFile(before);
  try {
    cli::StepLog(path, 2).Write(3, 0.5, 1);
  } catch (const Error&) {
    Require(Slurp(path) == before, "a log that is refused is left alone");
    throw;
  }
  const std::string after = Slurp(path);
  const size_t added = after.rfind(R"({"step": 3,)");
  Require(added != std::string::npos, "the next step is logged");
  const std::string kept = after.substr(0, added);
  Require(before.starts_with(kept) && (kept.empty() || kept.ends_with('\n')) &&
              std::ranges::count(kept, '\n') <= 2,
          "a log keeps whole lines, up to the checkpoint");
  const std::string lost = before.substr(added);
  Require(lost.find('\n') == std::string::npos ||
              !(lost.starts_with(R"({"step": 1,)") ||
                lost.starts_with(R"({"step": 2,)")),
          "a log loses no line from before the checkpoint");
}

Inputs LogSeeds() {
  const std::string path = AsFile("");
  cli::StepLog log(path, 0);
  for (int step = 1; step <= 4; ++step) log.Write(step, 1.0 / step, 2);
  return {Slurp(path)};
}

// The command's words, with spaces between them.
void ReadFlags(const std::string& line) {
  static const Program model = ParseProgram(R"(weft 1
      input x: bool[n, "n,m"]
      input "x,y:0": bool[]
      input y: bool[])");
  std::vector<std::string> words;
  for (const auto word : std::views::split(line, ' ')) {
    words.emplace_back(word.begin(), word.end());
  }
  const gflags::FlagSaver restores_them;
  cli::ParseFlags("plan", cli::StudyFlags(), words);
  for (const char* flag : {"feed", "fetch", "split", "dim"}) {
    const std::string list = cli::ValueOf(flag);
    const std::string joined = Join(cli::SplitNames(flag, list, model), ",");
    Require(list.find('\\') != std::string::npos || list == joined ||
                list == joined + ',',
            "splitting a list loses nothing");
  }
}

}  // namespace

const std::vector<Target>& Targets() {
  static const std::vector<Target> targets = {
      {"text", TextSeeds, ReadText, WithAnotherInteger},
      {"onnx", OnnxSeeds, ReadOnnx, WithAnotherField},
      {"external",
       [] {
         return Inputs{"location=data", "location=./data offset=8 length=16",
                       "offset=24 location=sub/../data checksum=0"};
       },
       ReadExternalData, WithAnotherInteger},
      {"npy", [] { return DataFiles(".npy"); }, ReadTensorFile},
      {"npz", NpzSeeds, ReadTensorFile},
      {"idx", IdxSeeds, ReadTensorFile},
      {"safetensors", [] { return DataFiles(".safetensors"); }, ReadCheckpoint},
      {"profile", ProfileSeeds, ReadProfile, WithAnotherInteger},
      {"log", LogSeeds, ContinueLog, WithAnotherInteger},
      {"settings",
       [] {
         return Inputs{"cpu:0-3", "cuda:0,0,sim", "topk:0.25", "bfloat16"};
       },
       ReadSetting, WithAnotherInteger},
      {"flags",
       [] {
         return Inputs{
             "m.onnx --feed x=a.npy,x,y:0=b --lr=0.1 --tf32 --batch 8",
             R"(--fetch y,x --fetch x\,y --no-inference --dim n,m=3 --split x:1)"};
       },
       ReadFlags, WithAnotherInteger},
  };
  return targets;
}

bool Check(const Target& target, const std::string& input) {
  past_the_parser = false;
  try {
    target.read(input);
    return true;
  } catch (const Error& error) {
    // kFailed is what another library's exception would have become.
    const std::string message = error.what();
    Require(error.code() != ErrorCode::kFailed,
            "the input is blamed: " + message);
    Require(!message.empty() && message == Escaped(message),
            "a message is one plain line: " + Escaped(message));
    return false;
  }
}

}  // namespace weft::fuzz
