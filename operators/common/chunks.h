// Divides a CPU kernel's loop among threads, once, when it is prepared.

#ifndef WEFT_OPERATORS_COMMON_CHUNKS_H_
#define WEFT_OPERATORS_COMMON_CHUNKS_H_

#include <cstdint>

#include "weft/platform/function_ref.h"
#include "weft/platform/thread_pool.h"

namespace weft::operators {

constexpr int64_t DivideRoundingUp(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

class Chunks {
 public:
  struct Chunk {
    int64_t index;  // For finding its own part of the scratch memory.
    int64_t begin;
    int64_t end;
  };

  // `item_cost` is about how many elements an item reads.
  Chunks(int64_t items, int64_t item_cost, int threads);

  int64_t count() const { return count_; }

  // With one chunk, `pool` is not used.
  void Run(ThreadPool* pool, FunctionRef<void(const Chunk&)> body) const;

 private:
  int64_t items_;
  int64_t count_;
};

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_COMMON_CHUNKS_H_
