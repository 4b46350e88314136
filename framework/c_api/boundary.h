// What all the C API's functions do on the way in and out.

#ifndef WEFT_FRAMEWORK_C_API_BOUNDARY_H_
#define WEFT_FRAMEWORK_C_API_BOUNDARY_H_

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

#include "weft/c_api.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/tensor.h"
#include "weft/platform/error.h"
#include "weft/platform/function_ref.h"

// NOLINTBEGIN(readability-identifier-naming): the C header names them.
struct weft_tensor {
  weft::Tensor value;
};

struct weft_program {
  weft::Program value;
};
// NOLINTEND(readability-identifier-naming)

namespace weft::c_api {

// Turns whatever `body` throws into a status and this thread's last error.
weft_status Guard(FunctionRef<void()> body) noexcept;

template <typename T>
T* Required(T* argument, std::string_view name) {
  if (argument == nullptr) Fail(ErrorCode::kInvalidArgument, name, " is null");
  return argument;
}

// Clears it, so call this before anything else can fail.
template <typename T>
T*& Result(T** address) {
  return *Required(address, "the address for the result") = nullptr;
}

template <typename T>
std::span<const T> Array(const T* items, size_t count, std::string_view name) {
  return {count > 0 ? Required(items, name) : nullptr, count};
}

TensorMap FeedsOf(const weft_feed* feeds, size_t count);

// A caller from a later release may have more fields, but must not use them.
template <typename Options>
Options OptionsOf(const Options* options) {
  if (options == nullptr) return {};
  if (options->size < sizeof(Options)) {
    Fail(ErrorCode::kInvalidArgument,
         "the options' size must be that of their struct, ", sizeof(Options),
         ", not ", options->size);
  }
  const std::span bytes(reinterpret_cast<const char*>(options), options->size);
  if (std::ranges::any_of(bytes.subspan(sizeof(Options)), std::identity())) {
    Fail(ErrorCode::kUnsupported, "an option needs a newer weft than ",
         WEFT_VERSION);
  }
  return *options;
}

}  // namespace weft::c_api

#endif  // WEFT_FRAMEWORK_C_API_BOUNDARY_H_
