// Checks what goes into a step, and what it stores, against the program.

#ifndef WEFT_FRAMEWORK_CORE_ARGUMENTS_H_
#define WEFT_FRAMEWORK_CORE_ARGUMENTS_H_

#include <span>
#include <string>
#include <string_view>

#include "weft/framework/core/program.h"
#include "weft/framework/core/tensor.h"

namespace weft {

// Throws unless each feed is for an input, and of its type and shape, and each
// fetch is a variable. Inputs may go unfed.
void CheckArguments(const Program& program, const TensorMap& feeds,
                    std::span<const std::string> fetches);

// Throws unless each feed is for an input and has its rank, as a shard would.
void CheckFeedRanks(const Program& program, const TensorMap& feeds);

// Throws unless `type`, which a step would leave in `persistent`, is its own.
void CheckKeepsType(const Persistent& persistent, const TensorType& type);

// For when an input that went unfed is read.
[[noreturn]] void FailUnfed(std::string_view input);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_ARGUMENTS_H_
