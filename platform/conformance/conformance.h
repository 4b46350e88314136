// weft's conformance suite, for what an embedder supplies in place of weft's
// own. It needs no test framework: each check returns, or throws an Error that
// says which rule was broken and how.
//
//   TEST(MyPool, SuitsWeft) { weft::CheckThreadPool(my_pool); }
//
// Thread-safe, and keeps no argument. A check takes up to a few seconds.

#ifndef WEFT_PLATFORM_CONFORMANCE_CONFORMANCE_H_
#define WEFT_PLATFORM_CONFORMANCE_CONFORMANCE_H_

#include <vector>

#include "weft/platform/allocator.h"
#include "weft/platform/communicator.h"
#include "weft/platform/place.h"
#include "weft/platform/process_group.h"
#include "weft/platform/thread_pool.h"

namespace weft {

// Memory must be aligned, disjoint and usable on `place`, from several threads
// at once, and an impossible size must be refused.
void CheckAllocator(const AllocatorFactory& allocator, Place place);

// Tasks from any thread must run once, and not be waited for. The pool needs a
// free thread, so do not call this from its only one.
void CheckThreadPool(const ExternalPool& pool);

// Runs every kind of collective on `devices`, which are this process's: from
// every root, with every reduction, on empty and large values, and in place.
// With `processes`, all of them call this, and all throw if one sees a fault.
void CheckCommunicator(Communicator& communicator,
                       const std::vector<Place>& devices,
                       ProcessGroup* processes = nullptr);

}  // namespace weft

#endif  // WEFT_PLATFORM_CONFORMANCE_CONFORMANCE_H_
