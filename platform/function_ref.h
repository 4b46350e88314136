// A callable that is borrowed, not owned: passing one never allocates. It must
// not outlive what it was made from, so use it for parameters only.
//
// It is as thread-safe as that callable.

#ifndef WEFT_PLATFORM_FUNCTION_REF_H_
#define WEFT_PLATFORM_FUNCTION_REF_H_

#include <type_traits>
#include <utility>

namespace weft {

template <typename Signature>
class FunctionRef;

template <typename Result, typename... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <typename F>
    requires(!std::is_same_v<F, FunctionRef> &&
             std::is_invocable_r_v<Result, const F&, Arguments...>)
  FunctionRef(const F& callable)  // NOLINT(google-explicit-constructor)
      : callable_(&callable), call_([](const void* f, Arguments... arguments) {
          return static_cast<Result>((*static_cast<const F*>(f))(
              std::forward<Arguments>(arguments)...));
        }) {}

  Result operator()(Arguments... arguments) const {
    return call_(callable_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace weft

#endif  // WEFT_PLATFORM_FUNCTION_REF_H_
