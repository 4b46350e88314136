// The rest of weft is built for x86-64-v3. This file is not, and runs first, so
// that an older processor gets a message and not an illegal instruction. It
// uses no inline function, of which the linker might pick a newer copy.

#include <cstdio>
#include <cstdlib>

namespace {

// 101 is the earliest priority that is open to programs.
[[gnu::constructor(101)]] void RefuseOlderProcessor() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v3")) return;
  std::fputs(
      "weft: this processor is too old; weft needs x86-64-v3, with AVX2 and "
      "FMA\n",
      stderr);
  std::_Exit(2);
}

}  // namespace
