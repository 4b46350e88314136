// The CPU kernel of the sums. The order of its additions follows from the shape
// alone, so any number of threads gives the same bits.

#ifndef WEFT_OPERATORS_REDUCE_SUM_KERNEL_H_
#define WEFT_OPERATORS_REDUCE_SUM_KERNEL_H_

#include <vector>

#include "weft/framework/core/kernel.h"

namespace weft::operators {

// `summed` has an entry for each axis of input 0.
Kernel PrepareSum(PrepareContext& context, const std::vector<bool>& summed);

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_REDUCE_SUM_KERNEL_H_
