// The maths of the element-wise ops, written once for CPU and CUDA kernels.
//
// Each is defined for all its arguments: integers wrap, and NaN propagates.
// Those that take `const T&` also apply to Eigen arrays.

#ifndef WEFT_OPERATORS_ELEMENTWISE_FUNCTORS_H_
#define WEFT_OPERATORS_ELEMENTWISE_FUNCTORS_H_

#include <cmath>
#include <limits>
#include <type_traits>

#include "weft/operators/host_device.h"

namespace weft::functors {

// The type in which T's arithmetic wraps instead of overflowing.
template <typename T>
using Wrapping =
    typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                std::type_identity<T>>::type;

struct Add {
  template <typename T>
  WEFT_HOST_DEVICE T operator()(T a, T b) const {
    return static_cast<T>(static_cast<Wrapping<T>>(a) +
                          static_cast<Wrapping<T>>(b));
  }
};

struct Sub {
  template <typename T>
  WEFT_HOST_DEVICE T operator()(T a, T b) const {
    return static_cast<T>(static_cast<Wrapping<T>>(a) -
                          static_cast<Wrapping<T>>(b));
  }
};

struct Mul {
  template <typename T>
  WEFT_HOST_DEVICE T operator()(T a, T b) const {
    return static_cast<T>(static_cast<Wrapping<T>>(a) *
                          static_cast<Wrapping<T>>(b));
  }
};

struct Neg {
  template <typename T>
  WEFT_HOST_DEVICE T operator()(T x) const {
    return static_cast<T>(-static_cast<Wrapping<T>>(x));
  }
};

// Integers round toward zero. Reporting a zero divisor is up to the kernel.
struct Div {
  template <typename T>
  WEFT_HOST_DEVICE T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      if (b == 0) return 0;
      if (b == -1) return Neg{}(a);  // The lowest integer would trap.
    }
    return a / b;
  }
};

// Of the primitives weft.Min and weft.Max, which Min and Max are lowered to.
struct Min {
  template <typename T>
  WEFT_HOST_DEVICE T operator()(T a, T b) const {
    return a < b || a != a ? a : b;  // NOLINT(misc-redundant-expression): NaN.
  }
};

struct Max {
  template <typename T>
  WEFT_HOST_DEVICE T operator()(T a, T b) const {
    return a > b || a != a ? a : b;  // NOLINT(misc-redundant-expression): NaN.
  }
};

struct Equal {
  template <typename T>
  WEFT_HOST_DEVICE bool operator()(T a, T b) const {
    return a == b;
  }
};

struct Less {
  template <typename T>
  WEFT_HOST_DEVICE bool operator()(T a, T b) const {
    return a < b;
  }
};

struct Greater {
  template <typename T>
  WEFT_HOST_DEVICE bool operator()(T a, T b) const {
    return a > b;
  }
};

struct Not {
  WEFT_HOST_DEVICE bool operator()(bool x) const { return !x; }
};

struct Where {
  template <typename T>
  WEFT_HOST_DEVICE T operator()(bool condition, T a, T b) const {
    return condition ? a : b;
  }
};

struct Sqrt {
  template <typename T>
  WEFT_HOST_DEVICE auto operator()(const T& x) const {
    using std::sqrt;
    return sqrt(x);
  }
};

struct Exp {
  template <typename T>
  WEFT_HOST_DEVICE auto operator()(const T& x) const {
    using std::exp;
    return exp(x);
  }
};

struct Log {
  template <typename T>
  WEFT_HOST_DEVICE auto operator()(const T& x) const {
    using std::log;
    return log(x);
  }
};

struct Tanh {
  template <typename T>
  WEFT_HOST_DEVICE auto operator()(const T& x) const {
    using std::tanh;
    return tanh(x);
  }
};

struct Sigmoid {
  template <typename T>
  WEFT_HOST_DEVICE auto operator()(const T& x) const {
    using std::exp;
    return 1 / (1 + exp(-x));
  }
};

struct Relu {
  template <typename T>
  WEFT_HOST_DEVICE T operator()(T x) const {
    return x < 0 ? T{0} : x;
  }
};

struct ReluGrad {
  template <typename T>
  WEFT_HOST_DEVICE T operator()(T dy, T y) const {
    return y <= 0 ? T{0} : dy;
  }
};

struct TanhGrad {
  template <typename T>
  WEFT_HOST_DEVICE T operator()(T dy, T y) const {
    return dy * (1 - y * y);
  }
};

// A float that no integer of the type is near saturates, and NaN becomes 0.
template <typename To>
struct Cast {
  template <typename From>
  WEFT_HOST_DEVICE To operator()(From x) const {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                  !std::is_same_v<To, bool>) {
      if (x >= static_cast<From>(kHighest)) return kHighest;
      if (x > static_cast<From>(kLowest)) return static_cast<To>(x);
      return x < 0 ? kLowest : To{0};
    } else {
      return static_cast<To>(x);
    }
  }

 private:
  static constexpr To kLowest = std::numeric_limits<To>::lowest();
  static constexpr To kHighest = std::numeric_limits<To>::max();
};

}  // namespace weft::functors

#endif  // WEFT_OPERATORS_ELEMENTWISE_FUNCTORS_H_
