// libFuzzer's entry points, for the target that $WEFT_FUZZ names. Run it
// through tools/fuzz.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <new>
#include <string>

#include "weft/tests/fuzz/targets.h"

namespace {

const weft::fuzz::Target* target = nullptr;

// g++ reports each basic block through a call that libFuzzer has dropped. So
// edges are counted here, in a section that libFuzzer does read.
[[gnu::section("__libfuzzer_extra_counters"),
  gnu::used]] alignas(64) std::array<uint8_t, 1 << 16> edges;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these names are given.
extern "C" {

[[gnu::no_sanitize("address", "undefined")]] void
__wrap___sanitizer_cov_trace_pc() {
  static thread_local uintptr_t previous = 0;
  const auto block = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
  ++reinterpret_cast<uint8_t*>(&edges)[(block ^ previous) % sizeof(edges)];
  previous = block >> 1;
}

void __sanitizer_cov_trace_cmpf(float /*a*/, float /*b*/) {}
void __sanitizer_cov_trace_cmpd(double /*a*/, double /*b*/) {}

// The sanitizer's operator new ends the process where a real one would throw.
void* __real__Znwm(size_t bytes);
void* __wrap__Znwm(size_t bytes) {
  if (bytes > 16 << 20 && weft::fuzz::past_the_parser) throw std::bad_alloc();
  return __real__Znwm(bytes);
}

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// Also writes the seeds to the folder that is the last argument.
int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const char* name = std::getenv("WEFT_FUZZ");
  for (const weft::fuzz::Target& each : weft::fuzz::Targets()) {
    if (name == nullptr) std::puts(each.name.c_str());
    if (name != nullptr && each.name == name) target = &each;
  }
  if (target == nullptr) std::exit(name == nullptr ? 0 : 2);
  const std::string folder = (*argv)[*argc - 1];
  if (!folder.ends_with('/')) return 0;
  int number = 0;
  for (const std::string& seed : target->seeds()) {
    std::ofstream(folder + std::to_string(number++), std::ios::binary) << seed;
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  weft::fuzz::Check(*target, {data, data + size});
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                               unsigned seed) {
  std::mt19937 random(seed);
  if (target->mutate && random() % 2 == 0) {
    const std::string changed = target->mutate({data, data + size}, random);
    if (changed.size() <= max_size) {
      std::ranges::copy(changed, data);
      return changed.size();
    }
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
