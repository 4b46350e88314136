// What all the C API's functions do on the way in and out.

#ifndef WEFT_FRAMEWORK_C_API_BOUNDARY_H_
#define WEFT_FRAMEWORK_C_API_BOUNDARY_H_

#include <algorithm>
#include <cstddef>
#include <cstring>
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
  bool read_only = false;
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

// A caller from an earlier release has fewer fields, and no fewer than those of
// `first_size`. One from a later release has more, but must not use them.
template <typename Options>
Options OptionsOf(const Options* given, size_t first_size) {
  Options options = {};
  if (given == nullptr) return options;
  if (given->size < first_size) {
    Fail(ErrorCode::kInvalidArgument,
         "the options' size must be that of their struct, not ", given->size);
  }
  const std::span bytes(reinterpret_cast<const char*>(given), given->size);
  const size_t known = std::min(bytes.size(), sizeof(Options));
  if (std::ranges::any_of(bytes.subspan(known), std::identity())) {
    Fail(ErrorCode::kUnsupported, "an option needs a newer weft than ",
         WEFT_VERSION);
  }
  std::memcpy(&options, given, known);
  return options;
}

}  // namespace weft::c_api

#endif  // WEFT_FRAMEWORK_C_API_BOUNDARY_H_
