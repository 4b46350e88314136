// Builds y = x w for one device, and runs it on four.

#include <cstdio>

#include "weft/weft.h"

int main() {
  weft::Program program;
  program.AddInput({"x", weft::DataType::kFloat32, {"batch", 2}});
  program.AddPersistent({"w", weft::Tensor::Of<float>({2, 1}, {10, 1})});
  program.AddOp({"MatMul", {"x", "w"}, {"y"}});
  program.AddOutput("y");

  weft::Scope scope;
  weft::ParallelExecutor executor(program, scope,
                                  {.devices = weft::ParsePlaces("cpu:0-3")});
  const auto x = weft::Tensor::Of<float>({4, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  const weft::Tensor y = executor.Run({{"x", x}})[0];

  for (const float value : y.elements<float>()) std::printf("%g\n", value);
  return y == weft::Tensor::Of<float>({4, 1}, {12, 34, 56, 78}) ? 0 : 1;
}
