// Uses of ops, for the tests that hold every op to its own rules.

#ifndef WEFT_TESTS_OPERATORS_CASES_H_
#define WEFT_TESTS_OPERATORS_CASES_H_

#include <vector>

#include "weft/tests/operators/harness.h"

namespace weft::operators {

// Small, and far from any point where the op is not smooth. Every primitive
// needs at least one.
std::vector<Case> Cases();

// Of primitives, and large enough to be divided among threads.
std::vector<Case> LargeCases();

}  // namespace weft::operators

#endif  // WEFT_TESTS_OPERATORS_CASES_H_
