// The bound plans that were used last, each with the calls that it serves.

#ifndef WEFT_DETAILS_PLAN_CACHE_H_
#define WEFT_DETAILS_PLAN_CACHE_H_

#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "weft/details/bound_plan.h"

namespace weft::details {

class PlanCache {
 public:
  // Null if there is none for such a call.
  BoundPlan* Find(const TensorMap& feeds,
                  const std::vector<std::string>& fetches);

  // `plan` serves these fetches, and feeds of the same names and types in which
  // the `deciding` ones also have the same elements. May evict another.
  BoundPlan* Insert(std::unique_ptr<BoundPlan> plan, const TensorMap& feeds,
                    const std::set<std::string>& deciding,
                    const std::vector<std::string>& fetches);

 private:
  struct Feed {
    std::string name;
    TensorType type;
    std::optional<Tensor> elements;
  };

  struct Entry {
    std::vector<Feed> feeds;
    std::vector<std::string> fetches;
    std::unique_ptr<BoundPlan> plan;
  };

  std::list<Entry> entries_;  // The most recently used first.
};

}  // namespace weft::details

#endif  // WEFT_DETAILS_PLAN_CACHE_H_
