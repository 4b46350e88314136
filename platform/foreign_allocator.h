// Holds an embedder's allocator to the contract that weft's own code relies on.

#ifndef WEFT_PLATFORM_FOREIGN_ALLOCATOR_H_
#define WEFT_PLATFORM_FOREIGN_ALLOCATOR_H_

#include <memory>

#include "weft/platform/allocator.h"
#include "weft/platform/place.h"

namespace weft {

// What `factory` gives for `place`, or null if it gives none. Whatever goes
// wrong in it, misaligned memory included, is an Error that names the place.
std::shared_ptr<Allocator> ForeignAllocator(const AllocatorFactory& factory,
                                            Place place);

}  // namespace weft

#endif  // WEFT_PLATFORM_FOREIGN_ALLOCATOR_H_
