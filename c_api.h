// weft's C API, for C99 and for other languages' foreign function interfaces.
// Its ABI stays compatible from release to release.
//
// No exception crosses it. A function that can fail returns a status, and then
// leaves its results null. Each handle that a function gives out is the
// caller's to free, in any order: a handle keeps alive what it needs. Freeing
// null does nothing. Strings and arrays are borrowed only for the call.
//
// Any number of threads may use a handle at once, until one frees it. DLPack's
// deleters are called only from the functions that free handles, and from the
// deleters of exported tensors, so never on a thread of weft's.

#ifndef WEFT_C_API_H_
#define WEFT_C_API_H_

// NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C.

#include <stddef.h>
#include <stdint.h>

#include "weft/platform/version.h"

#ifdef __cplusplus
extern "C" {
#endif

// The library's WEFT_VERSION.
const char* weft_version(void);

// ---- Errors ----

typedef int32_t weft_status;
enum {
  WEFT_OK = 0,
  WEFT_INVALID_ARGUMENT = 1,  // A program, feed, file or option is wrong.
  WEFT_NOT_FOUND = 2,         // A file, variable or key does not exist.
  WEFT_UNSUPPORTED = 3,       // Valid, but beyond this version of weft.
  WEFT_UNAVAILABLE = 4,       // This build or machine lacks the device.
  WEFT_OUT_OF_MEMORY = 5,
  WEFT_TIMEOUT = 6,
  WEFT_CANCELLED = 7,
  WEFT_FAILED = 8  // A kernel, a device or the system failed.
};

// Of this thread's last failure: its message, which lasts until the next one,
// and whether it was of a step that had begun to write a persistent.
const char* weft_error_message(void);
int weft_error_changed_state(void);

// ---- Tensors: dense, row-major and in host memory ----

typedef struct weft_tensor weft_tensor;

// ONNX's numbers.
typedef int32_t weft_dtype;
enum {
  WEFT_FLOAT32 = 1,
  WEFT_UINT8 = 2,
  WEFT_INT8 = 3,
  WEFT_INT32 = 6,
  WEFT_INT64 = 7,
  WEFT_BOOL = 9,
  WEFT_FLOAT16 = 10,
  WEFT_FLOAT64 = 11,
  WEFT_BFLOAT16 = 16
};

// Uses the caller's memory, which weft only reads. It must last until the
// tensor is freed and the steps that were fed it have ended.
weft_status weft_tensor_borrow(weft_dtype dtype, const int64_t* shape,
                               size_t rank, const void* data,
                               weft_tensor** tensor);

// Neither copies. On success, the first takes over the calling of `managed`'s
// deleter, and the second leaves that to the caller. What was borrowed or came
// as read-only goes out as read-only.
struct DLManagedTensorVersioned;
weft_status weft_tensor_from_dlpack(struct DLManagedTensorVersioned* managed,
                                    weft_tensor** tensor);
weft_status weft_tensor_to_dlpack(const weft_tensor* tensor,
                                  struct DLManagedTensorVersioned** managed);

// The same for libraries that predate DLPack 1.0, which cannot say read-only.
struct DLManagedTensor;
weft_status weft_tensor_from_unversioned_dlpack(struct DLManagedTensor* managed,
                                                weft_tensor** tensor);
weft_status weft_tensor_to_unversioned_dlpack(const weft_tensor* tensor,
                                              struct DLManagedTensor** managed);

// The pointers last as long as the tensor. Given null, these return 0.
weft_dtype weft_tensor_dtype(const weft_tensor* tensor);
size_t weft_tensor_rank(const weft_tensor* tensor);
const int64_t* weft_tensor_shape(const weft_tensor* tensor);
const void* weft_tensor_data(const weft_tensor* tensor);

void weft_tensor_free(weft_tensor* tensor);

typedef struct {
  const char* name;
  const weft_tensor* tensor;
} weft_feed;

// ---- Programs ----

typedef struct weft_program weft_program;

// From a .onnx or .weft file, and from the text of a .weft file.
weft_status weft_program_load(const char* path, weft_program** program);
weft_status weft_program_parse(const char* text, weft_program** program);

// Names, which last as long as the program; null past the last.
const char* weft_program_input(const weft_program* program, size_t index);
const char* weft_program_output(const weft_program* program, size_t index);
const char* weft_program_persistent(const weft_program* program, size_t index);

// In both structs of options, zero stands for the default, as does a null
// pointer to the whole. Later releases may add fields at the end.
typedef struct {
  size_t size;  // sizeof(weft_training_options)

  // "cross_entropy" (the default), "mse", "bce", or a scalar of the model's.
  const char* loss;
  const char* optimizer;  // "adam" (the default), "adamw", "sgd" or "momentum".
  double learning_rate;   // By default, 0.001.
} weft_training_options;

// Makes a program that takes one training step and outputs the loss before it,
// and unless `evaluation` is null, one that outputs the loss and the scores and
// changes nothing. Unless the loss is the model's own, they have one more
// input, the last, for labels. `examples` settle the types of the model's.
weft_status weft_program_make_training(const weft_program* model,
                                       const weft_feed* examples,
                                       size_t num_examples,
                                       const weft_training_options* options,
                                       weft_program** training,
                                       weft_program** evaluation);

void weft_program_free(weft_program* program);

// ---- Scopes: the values of persistents, which executors may share ----

typedef struct weft_scope weft_scope;

weft_status weft_scope_create(weft_scope** scope);

// Both copy.
weft_status weft_scope_get(const weft_scope* scope, const char* name,
                           weft_tensor** value);
weft_status weft_scope_set(weft_scope* scope, const char* name,
                           const weft_tensor* value);

void weft_scope_free(weft_scope* scope);

// ---- Executors and their steps ----

typedef struct weft_executor weft_executor;
typedef struct weft_step weft_step;

typedef struct {
  size_t size;  // sizeof(weft_executor_options)

  const char* devices;  // "cpu:0-3". By default every GPU, or else the CPU.
  const char* reduce;   // "all_reduce" (the default) or "reduce".
  int64_t threads;      // The caller included. By default, one for each core.
  double timeout_seconds;  // For one step. By default, 300.
} weft_executor_options;

weft_status weft_executor_create(const weft_program* program, weft_scope* scope,
                                 const weft_executor_options* options,
                                 weft_executor** executor);

// Takes a step, whose results are `fetches` or, if there are none, the
// program's outputs. `step` may be null if they are not wanted.
weft_status weft_executor_run(weft_executor* executor, const weft_feed* feeds,
                              size_t num_feeds, const char* const* fetches,
                              size_t num_fetches, weft_step** step);

// Queues that step behind earlier ones, and returns at once. Leave the feeds'
// elements unchanged until it has ended. The scope does not know of the step
// until it starts, so wait for it before getting or setting what it writes.
weft_status weft_executor_start(weft_executor* executor, const weft_feed* feeds,
                                size_t num_feeds, const char* const* fetches,
                                size_t num_fetches, weft_step** step);

// Waits for the steps that are queued.
void weft_executor_free(weft_executor* executor);

// Ends the step with WEFT_CANCELLED, unless it has ended already: at once if it
// is still queued, and otherwise when its running kernels have returned.
void weft_step_cancel(weft_step* step);

int weft_step_has_ended(const weft_step* step);

// Each of these waits for the step to end. The first two return its status. A
// sparse result is made dense.
weft_status weft_step_wait(const weft_step* step);
weft_status weft_step_result(const weft_step* step, size_t index,
                             weft_tensor** result);
void weft_step_free(weft_step* step);

#ifdef __cplusplus
}  // extern "C"
#endif

// NOLINTEND(modernize-*, readability-identifier-naming)

#endif  // WEFT_C_API_H_
