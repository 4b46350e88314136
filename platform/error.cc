#include "weft/platform/error.h"

#include <new>

namespace weft {

void RethrowWithContext(std::string_view context) {
  try {
    throw;
  } catch (const Error& error) {
    throw Error(error.code(), StrCat(context, ": ", error.what()),
                error.changed_state());
  } catch (const std::bad_alloc&) {
    Fail(ErrorCode::kOutOfMemory, context, ": out of host memory");
  } catch (const std::exception& error) {
    Fail(ErrorCode::kFailed, context, ": ", error.what());
  } catch (...) {
    Fail(ErrorCode::kFailed, context, ": an exception of unknown type");
  }
}

}  // namespace weft
