// The order of an ONNX graph's nodes. ONNX's checker says only that they are
// not sorted, whether sorting would help or not.

#ifndef WEFT_FRAMEWORK_IO_ONNX_ORDER_H_
#define WEFT_FRAMEWORK_IO_ONNX_ORDER_H_

#include "weft/framework/io/onnx_file.h"

namespace weft::io {

// Throws kInvalidArgument, naming the values around a cycle, if there is one.
void CheckHasNoCycle(const Nodes& nodes);

}  // namespace weft::io

#endif  // WEFT_FRAMEWORK_IO_ONNX_ORDER_H_
