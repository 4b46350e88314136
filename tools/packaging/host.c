// Stands for a host that has its own protobuf, gflags and ONNX, of versions
// that weft cannot use. Loads the model that it is given; see
// tools/check_package.

#include <stdlib.h>

#include "weft/c_api.h"

#define OWN(name, symbol)          \
  void name(void) __asm__(symbol); \
  void name(void) { abort(); }

OWN(Parse,
    "_ZN6google8protobuf11MessageLite15ParseFromStringESt17basic_string_"
    "viewIcSt11char_traitsIcEE")
OWN(Register, "_ZN6google14FlagRegistererC1IbEEPKcS3_S3_PT_S5_")
OWN(Check, "_ZN4onnx7checker11check_modelERKNS_10ModelProtoEbbb")

int main(int argc, char** argv) {
  weft_program* program = NULL;
  return argc != 2 || weft_program_load(argv[1], &program) != WEFT_OK;
}
