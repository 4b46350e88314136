// How reductions are divided among threads. A line is the elements that give
// one result, and a team is the threads of a block that share one line. All of
// this follows from shapes alone, so results repeat bit for bit.

#ifndef WEFT_OPERATORS_CUDA_TEAMS_H_
#define WEFT_OPERATORS_CUDA_TEAMS_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "weft/framework/core/tensor.h"
#include "weft/operators/cuda/walk.h"
#include "weft/operators/host_device.h"
#include "weft/platform/cuda/grid.h"

namespace weft::cuda {

class Teams {
 public:
  // For lines of `length` elements, `interleaved` of which lie side by side in
  // memory; 1 if a line's own elements do. Either way neighbouring threads get
  // neighbouring elements.
  Teams(int64_t length, int64_t interleaved);

  // Threads in a team: a power of two.
  WEFT_HOST_DEVICE int size() const { return size_; }

  // How far apart they are in their block.
  WEFT_HOST_DEVICE int spacing() const { return spacing_; }

  // A thread's position in its team.
  WEFT_HOST_DEVICE int Member(int thread) const {
    return thread / spacing_ % size_;
  }

  // The line of a thread's team. In the last block it may not exist.
  WEFT_HOST_DEVICE int64_t Line(int64_t block, int thread) const {
    const int team = spacing_ == 1 ? thread / size_ : thread % spacing_;
    return block * (kBlockSize / size_) + team;
  }

  int64_t Blocks(int64_t lines) const {
    return DivideUp(lines, kBlockSize / size_);
  }

 private:
  int size_;
  int spacing_;
};

// One launch of a sum. Each of `lines` lines is cut into `parts`, and the sums
// of those are stored as [parts, lines].
struct SumPass {
  // Calls visit(offset) for the terms of that result that `member` adds.
  template <typename Visitor>
  WEFT_HOST_DEVICE void ForEachTerm(int64_t result, int member,
                                    const Visitor& visit) const {
    const int64_t start = starts[result % lines][0];
    const int64_t begin = result / lines * part_length;
    const int64_t end = std::min(begin + part_length, length);
    for (int64_t i = begin + member; i < end; i += teams.size()) {
      visit(start + elements[i][0]);
    }
  }

  // Where a line starts, and where each of its elements is from there.
  Walk starts;
  Walk elements;

  int64_t lines;
  int64_t length;
  int64_t parts;
  int64_t part_length;
  Teams teams;
};

// One pass, or for long lines two, of which the second adds up the first's
// parts. `shape` is not empty.
std::vector<SumPass> PlanSum(const Shape& shape,
                             const std::vector<bool>& summed);

}  // namespace weft::cuda

#endif  // WEFT_OPERATORS_CUDA_TEAMS_H_
