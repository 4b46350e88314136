#include "weft/details/plan_cache.h"

#include <algorithm>
#include <utility>

#include "weft/details/planning_constants.h"

namespace weft::details {

BoundPlan* PlanCache::Find(const TensorMap& feeds,
                           const std::vector<std::string>& fetches) {
  auto same = [](const Feed& known, const TensorMap::value_type& given) {
    const auto& [name, tensor] = given;
    return known.name == name && known.type == tensor.type() &&
           (!known.elements || *known.elements == tensor);
  };
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.fetches == fetches &&
           std::ranges::equal(entry.feeds, feeds, same);
  });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->plan.get();
}

BoundPlan* PlanCache::Insert(std::unique_ptr<BoundPlan> plan,
                             const TensorMap& feeds,
                             const std::set<std::string>& deciding,
                             const std::vector<std::string>& fetches) {
  Entry entry{{}, fetches, std::move(plan)};
  for (const auto& [name, tensor] : feeds) {
    entry.feeds.push_back({name, tensor.type(), std::nullopt});
    if (deciding.contains(name)) entry.feeds.back().elements = tensor.Clone();
  }
  if (entries_.size() == kMaxCachedPlans) entries_.pop_back();
  entries_.push_front(std::move(entry));
  return entries_.front().plan.get();
}

}  // namespace weft::details
