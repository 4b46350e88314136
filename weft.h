// weft's public C++ API. What the headers named here declare stays
// source-compatible from release to release, and is all that the shared library
// exports besides the C API. Each says what may be assumed about threads and
// ownership. Any other header may change.

#ifndef WEFT_WEFT_H_
#define WEFT_WEFT_H_

// IWYU pragma: begin_exports
#include "weft/framework/core/attributes.h"
#include "weft/framework/core/axis_labels.h"
#include "weft/framework/core/interpreter.h"
#include "weft/framework/core/kernel.h"
#include "weft/framework/core/op_registry.h"
#include "weft/framework/core/profile.h"
#include "weft/framework/core/program.h"
#include "weft/framework/core/random_state.h"
#include "weft/framework/core/reports.h"
#include "weft/framework/core/rewriter.h"
#include "weft/framework/core/scope.h"
#include "weft/framework/core/signature.h"
#include "weft/framework/core/tensor.h"
#include "weft/framework/dlpack.h"
#include "weft/framework/io/checkpoint.h"
#include "weft/framework/io/model.h"
#include "weft/framework/io/onnx.h"
#include "weft/framework/io/profile_file.h"
#include "weft/framework/io/profile_gatherer.h"
#include "weft/framework/io/tensor_files.h"
#include "weft/framework/io/text_format.h"
#include "weft/framework/parallel_executor.h"
#include "weft/framework/training/gradients.h"
#include "weft/framework/training/loss.h"
#include "weft/framework/training/modes.h"
#include "weft/framework/training/optimizer.h"
#include "weft/framework/training/parameters.h"
#include "weft/framework/training/training.h"
#include "weft/framework/verify.h"
#include "weft/operators/builtin_ops.h"
#include "weft/platform/allocator.h"
#include "weft/platform/communicator.h"
#include "weft/platform/compression.h"
#include "weft/platform/conformance/conformance.h"
#include "weft/platform/data_type.h"
#include "weft/platform/error.h"
#include "weft/platform/function_ref.h"
#include "weft/platform/gpu_stream.h"
#include "weft/platform/limits.h"
#include "weft/platform/mpi/mpi_group.h"
#include "weft/platform/place.h"
#include "weft/platform/process_group.h"
#include "weft/platform/short_float.h"
#include "weft/platform/sim_faults.h"
#include "weft/platform/stream.h"
#include "weft/platform/strings.h"
#include "weft/platform/thread_pool.h"
#include "weft/platform/version.h"
// IWYU pragma: end_exports

#endif  // WEFT_WEFT_H_
