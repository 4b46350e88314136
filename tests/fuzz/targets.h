// Each parser, with what must hold whatever it is given. tools/fuzz drives them
// with libFuzzer, and properties_test with a seeded generator.

#ifndef WEFT_TESTS_FUZZ_TARGETS_H_
#define WEFT_TESTS_FUZZ_TARGETS_H_

#include <functional>
#include <random>
#include <string>
#include <vector>

namespace weft::fuzz {

struct Target {
  std::string name;

  // Valid inputs. They are read from the test's data.
  std::function<std::vector<std::string>()> seeds;

  // Reads and uses an input. It may refuse it with a weft::Error, and throws
  // std::logic_error if what it accepted lacks a property.
  std::function<void(const std::string&)> read;

  // If given, a change that keeps the input's syntax.
  std::function<std::string(const std::string&, std::mt19937&)> mutate = {};
};

const std::vector<Target>& Targets();

// Set while a program is planned and run. Unlike a parser, that may rightly ask
// for far more memory than its input has bytes.
inline bool past_the_parser = false;

// Returns whether the input was accepted. Throws unless it was, or was refused
// by an Error of one line that blames the input.
bool Check(const Target& target, const std::string& input);

}  // namespace weft::fuzz

#endif  // WEFT_TESTS_FUZZ_TARGETS_H_
