#include "weft/framework/c_api/boundary.h"

#include <exception>
#include <new>
#include <string>

namespace weft::c_api {
namespace {

thread_local std::string last_message;
constinit thread_local bool last_changed_state = false;

weft_status StatusOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
      return WEFT_INVALID_ARGUMENT;
    case ErrorCode::kNotFound:
      return WEFT_NOT_FOUND;
    case ErrorCode::kUnsupported:
      return WEFT_UNSUPPORTED;
    case ErrorCode::kUnavailable:
      return WEFT_UNAVAILABLE;
    case ErrorCode::kOutOfMemory:
      return WEFT_OUT_OF_MEMORY;
    case ErrorCode::kTimeout:
      return WEFT_TIMEOUT;
    case ErrorCode::kCancelled:
      return WEFT_CANCELLED;
    case ErrorCode::kFailed:
      break;
  }
  return WEFT_FAILED;
}

weft_status Report(weft_status status, const char* message,
                   bool changed_state = false) noexcept {
  last_changed_state = changed_state;
  try {
    last_message = message;
  } catch (const std::bad_alloc&) {
    last_message = "out of memory";  // Short enough to need none.
  }
  return status;
}

}  // namespace

weft_status Guard(FunctionRef<void()> body) noexcept {
  try {
    body();
    return WEFT_OK;
  } catch (const Error& error) {
    return Report(StatusOf(error.code()), error.what(), error.changed_state());
  } catch (const std::bad_alloc&) {
    return Report(WEFT_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return Report(WEFT_FAILED, error.what());
  } catch (...) {
    return Report(WEFT_FAILED, "an exception of unknown type");
  }
}

TensorMap FeedsOf(const weft_feed* feeds, size_t count) {
  TensorMap map;
  for (const weft_feed& feed : Array(feeds, count, "the list of feeds")) {
    const char* name = Required(feed.name, "a feed's name");
    if (!map.emplace(name, Required(feed.tensor, "a feed's tensor")->value)
             .second) {
      Fail(ErrorCode::kInvalidArgument, Quoted(name), " is fed twice");
    }
  }
  return map;
}

}  // namespace weft::c_api

const char* weft_version() { return WEFT_VERSION; }

const char* weft_error_message() { return weft::c_api::last_message.c_str(); }

int weft_error_changed_state() {
  return weft::c_api::last_changed_state ? 1 : 0;
}
