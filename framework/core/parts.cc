#include "weft/framework/core/parts.h"

#include <numeric>
#include <ranges>
#include <utility>

namespace weft {
namespace {

Tensor List(const std::vector<int64_t>& values) {
  return Tensor::Of({std::ssize(values)}, values);
}

}  // namespace

std::string ToString(const Form& form) {
  if (form.height) return StrCat("sparse with height ", *form.height);
  if (form.levels == 0) return "dense";
  return StrCat("ragged with ", form.levels,
                form.levels == 1 ? " level" : " levels");
}

Form FormOf(const Tensor& tensor) {
  if (const SelectedRows* rows = tensor.selected_rows()) {
    return {.height = rows->height};
  }
  return {.levels = static_cast<int>(tensor.lod().size())};
}

std::vector<Tensor> ToParts(const Tensor& tensor) {
  std::vector<Tensor> parts = {tensor.Reshaped(tensor.shape())};
  if (const SelectedRows* rows = tensor.selected_rows()) {
    parts.push_back(List(rows->rows));
  }
  for (const std::vector<int64_t>& offsets :
       std::views::reverse(tensor.lod())) {
    std::vector<int64_t> lengths(offsets.size() - 1);
    for (size_t i = 0; i < lengths.size(); ++i) {
      lengths[i] = offsets[i + 1] - offsets[i];
    }
    parts.push_back(List(lengths));
  }
  return parts;
}

Tensor FromParts(const Form& form, std::span<const Tensor> parts) {
  if (form.height) {
    return parts[0].WithRows({parts[1].ToVector<int64_t>(), *form.height});
  }
  Lod lod;
  for (int part = form.levels; part > 0; --part) {
    const std::span<const int64_t> lengths = parts[part].elements<int64_t>();
    std::vector<int64_t>& offsets = lod.emplace_back(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  }
  return parts[0].WithLod(std::move(lod));
}

std::vector<std::string> PartNames(const Program& program,
                                   const std::string& feed, const Form& form) {
  std::vector<std::string> names = {feed};
  if (form.height) names.push_back(program.UnusedName(feed + ".rows"));
  for (int level = form.levels; level-- > 0;) {
    names.push_back(program.UnusedName(StrCat(feed, ".lengths", level)));
  }
  return names;
}

TensorMap ToParts(const Program& program, const TensorMap& feeds) {
  TensorMap all;
  for (const auto& [feed, tensor] : feeds) {
    const std::vector<std::string> names =
        PartNames(program, feed, FormOf(tensor));
    const std::vector<Tensor> parts = ToParts(tensor);
    for (size_t i = 0; i < parts.size(); ++i) all[names[i]] = parts[i];
  }
  return all;
}

}  // namespace weft
