// Matchers and data that tests share.

#ifndef WEFT_TESTS_SUPPORT_TESTING_H_
#define WEFT_TESTS_SUPPORT_TESTING_H_

#include <cstdint>
#include <functional>
#include <ostream>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/framework/core/tensor.h"
#include "weft/platform/error.h"

namespace weft {

// EXPECT_THAT([&] { ... }, ThrowsError(ErrorCode::kNotFound, "no such"));
::testing::Matcher<std::function<void()>> ThrowsError(ErrorCode code,
                                                      std::string substring);

// The same type, shape and LoD, and no element further from the expected one
// than `tolerance` times the larger of 1 and its magnitude. NaN matches NaN.
::testing::Matcher<const Tensor&> TensorNear(Tensor expected,
                                             double tolerance = 1e-5);

// Uniform in [low, high), rounded down for integers. The same on any platform.
Tensor RandomTensor(TensorType type, uint64_t seed, double low = -1,
                    double high = 1);

void PrintTo(const Tensor& tensor, std::ostream* out);

}  // namespace weft

#endif  // WEFT_TESTS_SUPPORT_TESTING_H_
