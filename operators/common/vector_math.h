// Eigen's vectorised maths on contiguous elements, behind plain functions so
// that one file pays for compiling it. No result depends on the alignment of
// its arguments.

#ifndef WEFT_OPERATORS_COMMON_VECTOR_MATH_H_
#define WEFT_OPERATORS_COMMON_VECTOR_MATH_H_

#include <cstdint>

namespace weft::operators {

// y[i] = Functor{}(x[i]), for floats and the functors that take Eigen arrays.
// `y` may be `x`.
template <typename Functor, typename T>
void Transform(const T* x, int64_t count, T* y);

// For floats and unsigned integers. Adds pairwise, so that the rounding error
// grows with the logarithm of `count`.
template <typename T>
T SumOf(const T* x, int64_t count);

// sums[i] += x[i], for floats and unsigned integers.
template <typename T>
void AddTo(const T* x, int64_t count, T* sums);

// For floats; `count` is positive. A NaN may be passed over.
template <typename T>
T MaxOf(const T* x, int64_t count);

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_COMMON_VECTOR_MATH_H_
