#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/framework/io/file.h"
#include "weft/framework/io/profile_file.h"
#include "weft/framework/io/profile_format.h"
#include "weft/framework/io/text_format.h"
#include "weft/platform/error.h"

namespace weft {
namespace {

using Json = nlohmann::json;

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  Fail(ErrorCode::kInvalidArgument, parts...);
}

// A slice of the trace. What is missing, or is no fit number, is negative.
struct Slice {
  int64_t thread = -1;
  int64_t start_ns = -1;
  int64_t duration_ns = -1;
  int64_t step = -1;
  int64_t run = -1;
  int64_t graph = -1;
  int64_t handle = -1;
  int64_t helped_ns = 0;
  std::vector<int64_t> entries_ns;
};

// One pass over the text, in which only the "weft" key becomes a tree. It
// judges nothing but syntax: the file may yet prove to be another tool's.
class Scanner final : public nlohmann::json_sax<Json> {
 public:
  explicit Scanner(const std::string& text) : text_(text) {
    Json::sax_parse(text, this);
  }

  const Json& weft() const { return weft_; }
  const std::vector<Slice>& slices() const { return slices_; }

  bool null() override { return Value(nullptr); }
  bool boolean(bool value) override { return Value(value); }
  bool binary(binary_t& /*value*/) override { return true; }

  bool string(string_t& value) override {
    if (InEvent() && key_ == "ph") is_slice_ = value == "X";
    return section_ != Section::kWeft || Value(value);
  }

  bool number_integer(int64_t value) override {
    return Number(value, static_cast<long double>(value));
  }

  bool number_unsigned(uint64_t value) override {
    return Number(value, static_cast<long double>(value));
  }

  // After a day, a double begins to lose the nanoseconds.
  bool number_float(double value, const string_t& text) override {
    long double exact = value;
    if (value > 1e11) {
      std::from_chars(text.data(), text.data() + text.size(), exact);
    }
    return Number(value, exact);
  }

  bool key(string_t& key) override {
    key_ = key;
    if (depth_ == 1) {
      section_ = key == "weft"          ? Section::kWeft
                 : key == "traceEvents" ? Section::kEvents
                                        : Section::kOther;
    }
    if (InEvent()) in_arguments_ = key == "args";
    return true;
  }

  bool start_object(size_t /*size*/) override { return Open(true); }
  bool start_array(size_t /*size*/) override { return Open(false); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    if (text_.empty()) Refuse("it is empty");
    if (position > text_.size() && depth_ > 0) Refuse("it is cut short");
    // `position` counts the offending byte.
    const std::string_view before = text_.substr(0, position - 1);
    Refuse("it is not valid JSON at line ",
           std::ranges::count(before, '\n') + 1, ", column ",
           before.size() - before.rfind('\n'));
  }

 private:
  enum class Section { kOther, kEvents, kWeft };

  // In the file, its list of events, and one of those.
  static constexpr int kEventDepth = 3;
  static constexpr int kDeepest = 100;

  bool InEvent() const {
    return section_ == Section::kEvents && depth_ == kEventDepth;
  }

  Json& Place() {
    if (open_.empty()) return weft_;
    Json& parent = *open_.back();
    return parent.is_array() ? parent.emplace_back() : parent[key_];
  }

  template <typename T>
  bool Value(const T& value) {
    if (section_ == Section::kWeft) Place() = value;
    return true;
  }

  template <typename T>
  bool Number(T value, long double exact) {
    const auto scaled = [exact](int scale) -> int64_t {
      const bool fits = exact >= 0 && exact * scale < 1e18L;
      return fits ? static_cast<int64_t>(std::llround(exact * scale)) : -1;
    };
    if (InEvent()) {
      if (key_ == "tid") slice_.thread = scaled(1);
      if (key_ == "ts") slice_.start_ns = scaled(1000);
      if (key_ == "dur") slice_.duration_ns = scaled(1000);
    } else if (in_arguments_ && depth_ == kEventDepth + 1) {
      if (key_ == "step") slice_.step = scaled(1);
      if (key_ == "run") slice_.run = scaled(1);
      if (key_ == "graph") slice_.graph = scaled(1);
      if (key_ == "handle") slice_.handle = scaled(1);
      if (key_ == "helped_ns") slice_.helped_ns = scaled(1);
    } else if (in_arguments_ && key_ == "entries_ns") {
      slice_.entries_ns.push_back(scaled(1));
    }
    return Value(value);
  }

  bool Open(bool object) {
    if (++depth_ > kDeepest) {
      Refuse("it nests deeper than the limit of ", kDeepest);
    }
    if (section_ == Section::kWeft) {
      Json& place = Place();
      place = object ? Json::object() : Json::array();
      open_.push_back(&place);
    } else if (InEvent()) {
      slice_ = {};
      is_slice_ = false;
    }
    return true;
  }

  bool Close() {
    if (InEvent()) {
      if (is_slice_) slices_.push_back(slice_);
      in_arguments_ = false;
    }
    if (!open_.empty()) open_.pop_back();
    --depth_;
    return true;
  }

  const std::string_view text_;
  int64_t depth_ = 0;
  Section section_ = Section::kOther;
  std::string key_;

  Json weft_;
  std::vector<Json*> open_;

  std::vector<Slice> slices_;
  Slice slice_;
  bool is_slice_ = false;
  bool in_arguments_ = false;
};

// Turns the characters that stand for bytes back into those.
std::string Restored(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const auto at = [text](size_t i) { return static_cast<uint8_t>(text[i]); };
    const bool three_bytes = text.size() >= 3 && at(0) >> 4U == 0xe;
    const uint32_t code =
        three_bytes
            ? (at(0) & 0xfU) << 12U | (at(1) & 0x3fU) << 6U | (at(2) & 0x3fU)
            : 0;
    const bool is_byte = (code & ~0x7fU) == io::kByteCharacters + 0x80;
    bytes += is_byte ? static_cast<char>(code) : text[0];
    text.remove_prefix(is_byte ? 3 : 1);
  }
  return bytes;
}

// A class, so that the overloads see each other.
class ValueReader {
 public:
  template <typename T>
  static void ReadField(const Json& object, const char* key, T& value) {
    const auto member = object.find(key);
    if (member == object.end()) Refuse(Quoted(key), " is missing");
    try {
      Read(*member, value);
    } catch (...) {
      RethrowWithContext(Quoted(key));
    }
  }

  template <typename T>
  static void Read(const Json& json, T& value) {
    if constexpr (std::is_integral_v<T>) {
      Expect(json.is_number_integer(), "an integer");
      if (json.is_number_unsigned() ? !std::in_range<T>(json.get<uint64_t>())
                                    : !std::in_range<T>(json.get<int64_t>())) {
        Refuse("the number is out of range");
      }
      value = json.get<T>();
    } else {
      Expect(json.is_object(), "an object");
      io::Fields(value, [&json](const char* key, auto& member) {
        ReadField(json, key, member);
      });
      io::OptionalFields(value, [&json](const char* key, auto& member) {
        if (json.contains(key)) ReadField(json, key, member);
      });
    }
  }

 private:
  static void Expect(bool condition, const char* what) {
    if (!condition) Refuse("expected ", what);
  }

  static void Read(const Json& json, bool& value) {
    Expect(json.is_boolean(), "true or false");
    value = json.get<bool>();
  }

  static void Read(const Json& json, double& value) {
    Expect(json.is_number(), "a number");
    value = json.get<double>();
  }

  static void Read(const Json& json, std::string& text) {
    Expect(json.is_string(), "a string");
    text = Restored(json.get_ref<const std::string&>());
  }

  static void Read(const Json& json, Program& program) {
    std::string text;
    Read(json, text);
    program = ParseProgram(text);
  }

  static void Read(const Json& json, std::map<std::string, TensorType>& feeds) {
    Program program;
    Read(json, program);
    for (const Input& input : program.inputs()) {
      TensorType& type = feeds[input.name] = {input.dtype, {}};
      for (const Dim& dim : input.dims) {
        Expect(dim.size.has_value(), "a size for each axis");
        type.shape.push_back(*dim.size);
      }
    }
  }

  static void Read(const Json& json, TensorMap& feeds) {
    Program program;
    Read(json, program);
    for (const Persistent& feed : program.persistents()) {
      feeds[feed.name] = feed.initial;
    }
  }

  static void Read(const Json& json, std::map<std::string, int>& numbers) {
    Expect(json.is_object(), "an object");
    for (const auto& [key, number] : json.get_ref<const Json::object_t&>()) {
      Read(number, numbers[Restored(key)]);
    }
  }

  template <typename T>
  static void Read(const Json& json, std::optional<T>& value) {
    if (!json.is_null()) Read(json, value.emplace());
  }

  template <typename T>
  static void Read(const Json& json, std::vector<T>& items) {
    Expect(json.is_array(), "a list");
    for (const Json& item : json) Read(item, items.emplace_back());
  }
};

// The slices on `thread`, by their `number`. Each must occur once.
std::vector<const Slice*> Numbered(const std::vector<Slice>& slices, int thread,
                                   int64_t Slice::* number, const char* what) {
  std::vector<const Slice*> found(
      std::ranges::count(slices, thread, &Slice::thread));
  for (const Slice& slice : slices) {
    if (slice.thread != thread) continue;
    const int64_t index = slice.*number;
    if (index < 0 || index >= std::ssize(found) || found[index] != nullptr) {
      Refuse("the slice of a ", what, " is missing, repeated or misnumbered");
    }
    found[index] = &slice;
  }
  return found;
}

// Adds the steps and their runs, whose events have no track yet.
std::vector<Profile::Run*> AddSteps(const std::vector<Slice>& slices,
                                    Profile& profile) {
  for (const Slice* step :
       Numbered(slices, io::kStepsThread, &Slice::step, "step")) {
    profile.steps.push_back(
        {step->start_ns, step->start_ns + step->duration_ns, {}});
  }
  size_t events = 0;
  int64_t last_step = 0;
  for (const Slice* run :
       Numbered(slices, io::kRunsThread, &Slice::run, "run")) {
    if (run->step < last_step || run->step >= std::ssize(profile.steps) ||
        run->graph < 0 || run->graph >= std::ssize(profile.graphs)) {
      Refuse("run ", run->run, " names the wrong step or graph");
    }
    last_step = run->step;
    const size_t handles = profile.graphs[run->graph].plan.handles.size();
    events += handles;
    if (events > slices.size()) Refuse("slices are missing");
    profile.steps[run->step].runs.push_back(
        {static_cast<int>(run->graph), run->start_ns,
         run->start_ns + run->duration_ns,
         std::vector<Profile::Event>(handles, {.track = -1}), run->entries_ns});
  }
  std::vector<Profile::Run*> runs;
  for (Profile::Step& step : profile.steps) {
    for (Profile::Run& run : step.runs) runs.push_back(&run);
  }
  return runs;
}

void AddSlices(const std::vector<Slice>& slices, Profile& profile) {
  const int64_t threads = io::kFirstTrackThread + std::ssize(profile.tracks);
  for (const Slice& slice : slices) {
    if (slice.thread < io::kStepsThread || slice.thread >= threads ||
        slice.start_ns < 0 || slice.duration_ns < 0) {
      Refuse("a slice has no valid 'tid', 'ts' or 'dur'");
    }
  }
  const std::vector<Profile::Run*> runs = AddSteps(slices, profile);
  for (const Slice& slice : slices) {
    if (slice.thread < io::kFirstTrackThread) continue;
    if (slice.run < 0 || slice.run >= std::ssize(runs) || slice.handle < 0 ||
        slice.handle >= std::ssize(runs[slice.run]->events) ||
        runs[slice.run]->events[slice.handle].track >= 0) {
      Refuse("the slice of handle ", slice.handle, " in run ", slice.run,
             " is repeated or misnumbered");
    }
    runs[slice.run]->events[slice.handle] = {
        static_cast<int32_t>(slice.thread - io::kFirstTrackThread),
        slice.start_ns, slice.start_ns + slice.duration_ns, slice.helped_ns};
  }
  for (const Profile::Run* run : runs) {
    if (std::ranges::count(run->events, -1, &Profile::Event::track) > 0) {
      Refuse("slices are missing");
    }
  }
}

}  // namespace

Profile ParseProfile(const std::string& text) {
  const Scanner scanner(text);
  const Json& weft = scanner.weft();
  if (!weft.is_object()) {
    Refuse(
        "it has no 'weft' key with a graph, so weft did not write it as a "
        "profile; 'weft profile --out' writes one");
  }
  int64_t version = 0;
  ValueReader::ReadField(weft, "version", version);
  if (version < 1) Refuse("there is no version ", version);
  if (version > io::kProfileVersion) {
    Fail(ErrorCode::kUnsupported, "it has version ", version,
         " of the format, and this weft reads up to ", io::kProfileVersion);
  }
  Profile profile;
  ValueReader::Read(weft, profile);
  AddSlices(scanner.slices(), profile);
  size_t kept_steps = 0;
  ValueReader::ReadField(weft, "kept_steps", kept_steps);
  if (kept_steps != profile.steps.size()) {
    Refuse("it has slices for ", profile.steps.size(), " steps, not ",
           kept_steps);
  }
  profile.Check();
  return profile;
}

Profile LoadProfile(const std::string& path) try {
  return ParseProfile(io::ReadFile(path));
} catch (...) {
  RethrowWithContext("cannot read the profile " + Quoted(path));
}

}  // namespace weft
