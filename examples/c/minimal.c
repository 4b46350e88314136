// Runs y = x w on four devices, through the C API.

#include <stdio.h>

#include "weft/c_api.h"

int main(void) {
  const char* text =
      "weft 1\n"
      "input x: float32[batch, 2]\n"
      "parameter w = float32[2, 1] {10, 1}\n"
      "y = MatMul(x, w)\n"
      "output y\n";
  const float rows[] = {1, 2, 3, 4, 5, 6, 7, 8};
  const int64_t shape[] = {4, 2};
  const weft_executor_options options = {.size = sizeof(options),
                                         .devices = "cpu:0-3"};

  weft_program* program = NULL;
  weft_scope* scope = NULL;
  weft_executor* executor = NULL;
  weft_tensor* x = NULL;
  weft_step* step = NULL;
  weft_tensor* y = NULL;
  int failed = weft_program_parse(text, &program) ||
               weft_scope_create(&scope) ||
               weft_executor_create(program, scope, &options, &executor) ||
               weft_tensor_borrow(WEFT_FLOAT32, shape, 2, rows, &x);
  const weft_feed feed = {"x", x};
  failed = failed || weft_executor_run(executor, &feed, 1, NULL, 0, &step) ||
           weft_step_result(step, 0, &y);

  if (failed) {
    fprintf(stderr, "%s\n", weft_error_message());
  } else {
    const float* values = (const float*)weft_tensor_data(y);
    printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
    failed = values[0] != 12 || values[3] != 78;
  }
  weft_tensor_free(y);
  weft_step_free(step);
  weft_tensor_free(x);
  weft_executor_free(executor);
  weft_scope_free(scope);
  weft_program_free(program);
  return failed;
}
