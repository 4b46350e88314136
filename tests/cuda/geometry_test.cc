// The index arithmetic that the CUDA kernels use, run on the host.

#include <cstdint>
#include <vector>

#include "weft/operators/cuda/teams.h"
#include "weft/operators/cuda/walk.h"
#include "weft/tests/support/testing.h"

namespace weft::cuda {
namespace {

using ::testing::ElementsAre;

TEST(Walk, FindsEachOperandsElement) {
  // [2, 1, 4] and [3, 1], broadcast to [2, 3, 4].
  const Walk walk({.sizes = {2, 3, 4}, .strides = {{4, 0, 1}, {0, 1, 0}}});
  EXPECT_EQ(walk.size(), 24);
  EXPECT_THAT(walk[0], ElementsAre(0, 0, 0));
  EXPECT_THAT(walk[6], ElementsAre(2, 1, 0));
  EXPECT_THAT(walk[23], ElementsAre(7, 2, 0));
}

TEST(Walk, GoesBeyond32Bits) {
  constexpr int64_t kSide = int64_t{1} << 20;
  const Walk transpose({.sizes = {kSide, kSide}, .strides = {{1, kSide}}});
  EXPECT_EQ(transpose[kSide * kSide - 2][0], (kSide - 2) * kSide + kSide - 1);
}

TEST(Walk, RefusesTooManyAxes) {
  EXPECT_THAT([] { Walk({.sizes = Shape(9, 2), .strides = {Shape(9, 1)}}); },
              ThrowsError(ErrorCode::kUnsupported, "at most 8 axes"));
}

TEST(Teams, MembersOfALineAreEvenlySpacedInOneBlock) {
  for (const int64_t length : {1, 2, 10, 33, 256, 5000}) {
    for (const int64_t interleaved : {1, 2, 3, 32, 200}) {
      SCOPED_TRACE(StrCat(length, " elements, ", interleaved, " interleaved"));
      const Teams teams(length, interleaved);
      std::vector<int> members(kBlockSize / teams.size());
      for (int thread = 0; thread < kBlockSize; ++thread) {
        const int first = thread - teams.Member(thread) * teams.spacing();
        ASSERT_GE(first, 0);
        ASSERT_EQ(teams.Member(first), 0);
        ASSERT_EQ(teams.Line(0, first), teams.Line(0, thread));
        ASSERT_EQ(teams.Member(thread), members.at(teams.Line(0, thread))++);
      }
      EXPECT_THAT(members, ::testing::Each(teams.size()));
    }
  }
}

// Adds what each thread of a launch is given.
std::vector<int64_t> RunPass(const SumPass& pass,
                             const std::vector<int64_t>& input) {
  const int64_t results = pass.parts * pass.lines;
  std::vector<int64_t> output(results);
  for (int64_t block = 0; block < pass.teams.Blocks(results); ++block) {
    for (int thread = 0; thread < kBlockSize; ++thread) {
      const int64_t result = pass.teams.Line(block, thread);
      if (result >= results) continue;
      pass.ForEachTerm(result, pass.teams.Member(thread), [&](int64_t offset) {
        output[result] += input.at(offset);
      });
    }
  }
  return output;
}

std::vector<int64_t> SumByDefinition(const std::vector<int64_t>& input,
                                     const Shape& shape,
                                     const std::vector<bool>& summed) {
  std::vector<int64_t> output;
  for (size_t i = 0; i < input.size(); ++i) {
    size_t rest = i;
    size_t result = 0;
    size_t results = 1;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      if (summed[axis]) continue;
      result += rest % shape[axis] * results;
      results *= shape[axis];
    }
    output.resize(results);
    output[result] += input[i];
  }
  return output;
}

TEST(PlanSum, AddsEveryElementOnceForAnyAxes) {
  for (const Shape& shape : std::vector<Shape>{
           {1, 1, 1}, {2, 3, 4}, {700, 1, 37}, {3, 20000, 2}, {5, 7, 17000}}) {
    const std::vector<int64_t> input =
        RandomTensor({DataType::kInt64, shape}, 1, 1, 1e9).ToVector<int64_t>();
    for (int axes = 0; axes < 8; ++axes) {
      const std::vector<bool> summed = {(axes & 1) != 0, (axes & 2) != 0,
                                        (axes & 4) != 0};
      std::vector<int64_t> values = input;
      for (const SumPass& pass : PlanSum(shape, summed)) {
        values = RunPass(pass, values);
      }
      EXPECT_TRUE(values == SumByDefinition(input, shape, summed))
          << ToString(shape) << ", axes " << axes;
    }
  }
}

TEST(PlanSum, CutsOnlyLongLines) {
  EXPECT_EQ(PlanSum({128, 200}, {true, false}).size(), 1);

  const int64_t length = int64_t{1} << 40;
  const std::vector<SumPass> passes = PlanSum({length}, {true});
  ASSERT_EQ(passes.size(), 2);
  EXPECT_GE(passes[0].parts * passes[0].part_length, length);
  EXPECT_EQ(passes[1].length, passes[0].parts);
  EXPECT_EQ(passes[1].parts, 1);
}

}  // namespace
}  // namespace weft::cuda
