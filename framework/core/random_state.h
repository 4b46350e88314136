// Makes a program's random draws part of its state.
//
// An op that draws takes a key as its last input, and its result depends on its
// inputs alone, as any op's does. The key is int64[3]: the seed, the step, and
// a number that tells the op from the others. The first two live in a
// persistent, so whatever saves and restores a Scope also continues the draws.
//
// Thread-safe, and keeps no argument.

#ifndef WEFT_FRAMEWORK_CORE_RANDOM_STATE_H_
#define WEFT_FRAMEWORK_CORE_RANDOM_STATE_H_

#include <cstdint>
#include <string_view>

#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/program.h"

namespace weft {

// The persistent, an int64[2]: the seed, and the number of steps taken.
inline constexpr std::string_view kRandomState = "weft.random_state";

// Gives a key to each op that draws and has none. If there is no such op, the
// program is unchanged. Whatever runs or differentiates a program calls this
// with seed 0, so call it first to choose another.
Program WithRandomState(Program program, const OpRegistry& ops,
                        uint64_t seed = 0);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_RANDOM_STATE_H_
