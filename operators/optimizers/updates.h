// What each optimizer does to one element, for CPU and CUDA kernels. The
// formulas are PyTorch's.
//
// A rule holds an op's attributes, and is made when the kernel is prepared. The
// learning rate and the step are data, so they arrive when the kernel runs.

#ifndef WEFT_OPERATORS_OPTIMIZERS_UPDATES_H_
#define WEFT_OPERATORS_OPTIMIZERS_UPDATES_H_

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "weft/framework/core/attributes.h"
#include "weft/operators/host_device.h"

namespace weft {

// Where a gradient stays zero, as behind a dead ReLU, a running average decays
// to a denormal that rounding then holds for ever. Some processors take a
// hundred times longer over those.
template <typename T>
WEFT_HOST_DEVICE T FlushDenormal(T x) {
  constexpr T kSmallest = sizeof(T) == sizeof(float) ? FLT_MIN : DBL_MIN;
  return std::fabs(x) < kSmallest ? T{0} : x;
}

template <typename T>
class SgdRule {
 public:
  explicit SgdRule(const Attributes& attributes)
      : weight_decay_(attributes.GetFloat("weight_decay", 0)) {}

  // Returns the new weight.
  WEFT_HOST_DEVICE T operator()(T w, T g, T lr) const {
    return w - lr * (g + weight_decay_ * w);
  }

 private:
  T weight_decay_;
};

template <typename T>
class MomentumRule {
 public:
  struct Result {
    T w;
    T velocity;
  };

  explicit MomentumRule(const Attributes& attributes)
      : momentum_(attributes.GetFloat("momentum", 0.9)),
        weight_decay_(attributes.GetFloat("weight_decay", 0)) {}

  WEFT_HOST_DEVICE Result operator()(T w, T g, T velocity, T lr) const {
    velocity = FlushDenormal(momentum_ * velocity + (g + weight_decay_ * w));
    return {w - lr * velocity, velocity};
  }

 private:
  T momentum_;
  T weight_decay_;
};

// Adam at one step, with all that elements have in common worked out.
template <typename T>
struct AdamStep {
  struct Result {
    T w;
    T m;
    T v;
  };

  WEFT_HOST_DEVICE Result operator()(T w, T g, T m, T v) const {
    g += coupled_decay * w;
    m = FlushDenormal(m + one_minus_beta1 * (g - m));
    v = FlushDenormal(beta2 * v + one_minus_beta2 * g * g);
    const T denominator = std::sqrt(v) * root_correction + epsilon;
    return {shrink * w - step_size * (m / denominator), m, v};
  }

  T coupled_decay;
  T shrink;
  T one_minus_beta1;
  T beta2;
  T one_minus_beta2;
  T root_correction;
  T epsilon;
  T step_size;
};

template <typename T>
class AdamRule {
 public:
  explicit AdamRule(const Attributes& attributes)
      : beta1_(attributes.GetFloat("beta1", 0.9)),
        beta2_(attributes.GetFloat("beta2", 0.999)),
        epsilon_(attributes.GetFloat("epsilon", 1e-8)),
        weight_decay_(attributes.GetFloat("weight_decay", 0)),
        decoupled_(attributes.GetInt("decoupled", 0) != 0) {}

  // `step` is 1 at the first update. Works in float64, since 1 - 0.999 keeps
  // only four digits in float32.
  WEFT_HOST_DEVICE AdamStep<T> At(T lr, int64_t step) const {
    const auto t = static_cast<double>(step);
    return {
        .coupled_decay = static_cast<T>(decoupled_ ? 0 : weight_decay_),
        .shrink = static_cast<T>(decoupled_ ? 1 - lr * weight_decay_ : 1),
        .one_minus_beta1 = static_cast<T>(1 - beta1_),
        .beta2 = static_cast<T>(beta2_),
        .one_minus_beta2 = static_cast<T>(1 - beta2_),
        .root_correction =
            static_cast<T>(1 / std::sqrt(1 - std::pow(beta2_, t))),
        .epsilon = static_cast<T>(epsilon_),
        .step_size = static_cast<T>(lr / (1 - std::pow(beta1_, t))),
    };
  }

 private:
  double beta1_;
  double beta2_;
  double epsilon_;
  double weight_decay_;
  bool decoupled_;
};

}  // namespace weft

#endif  // WEFT_OPERATORS_OPTIMIZERS_UPDATES_H_
