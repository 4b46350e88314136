#include "weft/tools/cli/names.h"

#include <algorithm>
#include <cctype>
#include <span>

#include "weft/platform/error.h"
#include "weft/tools/cli/flags.h"

namespace weft::cli {
namespace {

bool IsName(std::string_view text, const Program& model) {
  const auto has_axis = [text](const Input& input) {
    return std::ranges::count(input.dims, text, &Dim::name) > 0;
  };
  return model.Has(text) ||
         (!text.empty() && std::ranges::any_of(model.inputs(), has_axis));
}

// Whether `piece` ends a name that starts with `before`: at its own end, or
// where a "=VALUE" or ":AXIS" follows.
bool EndsName(const std::string& before, std::string_view piece,
              const Program& model) {
  for (size_t end = 0; end <= piece.size(); ++end) {
    if ((end == piece.size() || piece[end] == '=' || piece[end] == ':') &&
        IsName(StrCat(before, piece.substr(0, end)), model)) {
      return true;
    }
  }
  return false;
}

std::vector<std::string> SplitUnescaped(std::string_view list) {
  std::vector<std::string> pieces;
  for (const std::string& piece : SplitList(list)) {
    if (pieces.empty() || !pieces.back().ends_with('\\')) {
      pieces.push_back(piece);
    } else {
      pieces.back().back() = ',';
      pieces.back() += piece;
    }
  }
  return pieces;
}

// How many of `pieces` the longest name at their start spans, or else 1.
size_t LongestName(std::span<const std::string> pieces, const Program& model) {
  size_t longest = 1;
  std::string before;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (EndsName(before, pieces[i], model)) longest = i + 1;
    before += pieces[i] + ',';
  }
  return longest;
}

}  // namespace

bool HasExtension(std::string_view path, std::string_view extension) {
  return path.size() >= extension.size() &&
         std::ranges::equal(path.substr(path.size() - extension.size()),
                            extension, {},
                            [](unsigned char c) { return std::tolower(c); });
}

std::vector<std::string> SplitNames(std::string_view flag,
                                    std::string_view list,
                                    const Program& model) {
  const std::vector<std::string> pieces = SplitUnescaped(list);
  const auto stands_alone = [&](const std::string& piece) {
    return EndsName("", piece, model);
  };
  std::vector<std::string> items;
  for (std::span rest = pieces; !rest.empty();) {
    const std::span item = rest.first(LongestName(rest, model));
    items.push_back(Join(item, ","));
    if (item.size() > 1 && std::ranges::all_of(item, stands_alone)) {
      Fail(ErrorCode::kInvalidArgument, "--", flag, ": ", Quoted(items.back()),
           " may be one name or ", item.size(),
           R"(; write \, for a comma within a name, or change the order)");
    }
    rest = rest.subspan(item.size());
  }
  return items;
}

}  // namespace weft::cli
