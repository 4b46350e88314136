// What an executor tells about its plans.
//
// Plain values, which refer to no executor; any number of threads may read one
// that none is changing.

#ifndef WEFT_FRAMEWORK_CORE_REPORTS_H_
#define WEFT_FRAMEWORK_CORE_REPORTS_H_

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace weft {

// Ids are positions in `variables` and `handles`.
struct PlanReport {
  // One device's part of one value.
  struct Variable {
    std::string name;
    int device;
    std::string type;     // Of this part: "float32[64, 10]".
    std::string layout;   // Of the value: "split(0)", "partial(sum)", "on(1)".
    std::string storage;  // "arena+4096", "persistent", "constant".
    size_t bytes = 0;

    // Variables with the same buffer share their bytes: a view and what it is a
    // view of, or a result and the input that it overwrites. There are no more
    // buffers than variables.
    int buffer = 0;

    bool operator==(const Variable&) const = default;
  };

  struct Handle {
    std::string kind;  // A key of `handle_counts`.
    std::string type;  // The op's type, or for other kinds the kind again.
    std::string name;  // The op's name, if it has one.
    int device;        // -1 if it spans devices.
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<int> after;  // The handles that it waits for.

    double flops = 0;  // Zero where the op does not count them.

    // What it reads and writes, or for a handle between devices, the size of
    // the whole values that it carries.
    size_t bytes = 0;

    bool operator==(const Handle&) const = default;
  };

  // A temporary's bytes in its device's arena, from the handle that first
  // writes them to the last that uses them.
  struct Buffer {
    int id;  // As in Variable::buffer.
    int device;
    size_t offset;
    size_t bytes;
    int first;
    int last;

    bool operator==(const Buffer&) const = default;
  };

  std::vector<std::string> devices;
  std::vector<Variable> variables;
  std::vector<Handle> handles;  // In the plan's order.

  std::vector<Buffer> buffers;
  std::vector<size_t> device_arena_bytes;

  // Has every kind: compute, feed, fetch, slice, store, copy, broadcast,
  // scatter, gather, all_gather, reduce, all_reduce and reduce_scatter.
  std::map<std::string, int> handle_counts;

  // The feeds that are divided among the devices.
  std::vector<std::string> split_feeds;

  // The ops that could not work on shards, and were given the whole batch.
  std::vector<std::string> fallbacks;

  // Memory for temporaries over all devices, what it would be if none were
  // reused, and the least that it could be: the most that are live at once.
  size_t arena_bytes = 0;
  size_t unshared_bytes = 0;
  size_t live_bytes = 0;

  bool operator==(const PlanReport&) const = default;
};

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_REPORTS_H_
