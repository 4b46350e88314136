// weft's public API. What these headers declare stays compatible from release
// to release; the others, and the namespace weft::details, may change.

#ifndef WEFT_WEFT_H_
#define WEFT_WEFT_H_

// IWYU pragma: begin_exports
#include "weft/framework/core/interpreter.h"
#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/reports.h"
#include "weft/framework/core/scope.h"
#include "weft/framework/core/tensor.h"
#include "weft/framework/io/model.h"
#include "weft/framework/io/onnx.h"
#include "weft/framework/io/tensor_files.h"
#include "weft/framework/io/text_format.h"
#include "weft/framework/parallel_executor.h"
#include "weft/framework/training/gradients.h"
#include "weft/framework/training/training.h"
#include "weft/operators/builtin_ops.h"
#include "weft/platform/error.h"
#include "weft/platform/place.h"
// IWYU pragma: end_exports

#endif  // WEFT_WEFT_H_
