// A moment of what tools/fuzz does for minutes, the same at every run.

#include <gtest/gtest.h>

#include <random>
#include <string>

#include "weft/platform/strings.h"
#include "weft/tests/fuzz/targets.h"

namespace weft::fuzz {
namespace {

constexpr int kInputs = 1500;

std::string WithOtherBytes(std::string bytes, std::mt19937& random) {
  if (bytes.empty()) return bytes;
  const size_t at = random() % bytes.size();
  const size_t length = 1 + random() % 8;
  switch (random() % 6) {
    case 0:
      return bytes.substr(0, at);
    case 1:
      return bytes.erase(at, length);
    case 2:
      return bytes.insert(at, bytes.substr(random() % bytes.size(), length));
    case 3:
      return bytes.replace(at, length, length, '\xff');
    default:
      bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 8);
      return bytes;
  }
}

class Parser : public ::testing::TestWithParam<size_t> {};

TEST_P(Parser, AcceptsOrRefusesWhateverItIsGiven) {
  const Target& target = Targets()[GetParam()];
  const std::vector<std::string> seeds = target.seeds();
  ASSERT_FALSE(seeds.empty());
  std::mt19937 random(1);
  int accepted = 0;
  for (int i = 0; i < kInputs; ++i) {
    std::string input = seeds[random() % seeds.size()];
    for (unsigned changes = 1 + random() % 2; changes > 0; --changes) {
      input = target.mutate && random() % 2 == 0
                  ? target.mutate(input, random)
                  : WithOtherBytes(input, random);
    }
    ASSERT_NO_THROW(accepted += Check(target, input) ? 1 : 0) << Escaped(input);
  }
  // Otherwise the changes are too wild or too tame to test anything.
  EXPECT_GT(accepted, kInputs / 100);
  EXPECT_LT(accepted, kInputs - kInputs / 100);
}

INSTANTIATE_TEST_SUITE_P(Each, Parser,
                         ::testing::Range<size_t>(0, Targets().size()),
                         [](const auto& info) {
                           return Targets()[info.param].name;
                         });

}  // namespace
}  // namespace weft::fuzz
