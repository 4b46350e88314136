#include "weft/tests/operators/harness.h"
#include "weft/tests/support/testing.h"

namespace weft::operators {
namespace {

Tensor Matrix() { return I64({2, 3}, {1, 2, 3, 4, 5, 6}); }

TEST(ConstantTest, TakesItsValueFromAnyOneAttribute) {
  ExpectResult({"Constant", {}, {{"value", Matrix()}}}, Matrix());
  ExpectResult({"Constant", {}, {{"value_int", 3}}}, I64({}, {3}));
  ExpectResult({"Constant", {}, {{"value_ints", List{3, 4}}}}, Ints({3, 4}));
  ExpectResult({"Constant", {}, {{"value_float", 0.5}}}, F32({}, {0.5}));
  ExpectResult({"Constant", {}, {{"value_floats", std::vector{0.5, 2.0}}}},
               F32({2}, {0.5, 2}));
  ExpectInvalid({"Constant", {}}, "exactly one");
  ExpectInvalid({"Constant", {}, {{"value_int", 3}, {"value_float", 1.0}}},
                "exactly one");
  ExpectUnsupported({"Constant", {}, {{"value_string", "a"}}}, "value_string");
}

TEST(ShapeTest, ClampsItsRange) {
  const Tensor x = Zeros({2, 3, 4});
  ExpectResult({"Shape", {x}}, Ints({2, 3, 4}));
  ExpectResult({"Shape", {x}, {{"start", -2}, {"end", 9}}}, Ints({3, 4}));
  ExpectResult({"Shape", {x}, {{"start", -9}, {"end", -2}}}, Ints({2}));
  ExpectResult({"Shape", {x}, {{"start", 2}, {"end", 1}}}, Ints({}));
  ExpectResult({"Size", {x}}, I64({}, {24}));
}

TEST(ReshapeTest, CopiesZerosAndInfersMinusOne) {
  ExpectResult({"Reshape", {Matrix(), Ints({-1, 2})}},
               I64({3, 2}, {1, 2, 3, 4, 5, 6}));
  ExpectResult({"Reshape", {Zeros({2, 3, 4}), Ints({0, -1})}}, Zeros({2, 12}));
  ExpectResult({"Reshape", {Zeros({1, 1}), Ints({})}}, Zeros({}));
  ExpectResult({"Reshape", {Zeros({0, 4}), Ints({-1, 2})}}, Zeros({0, 2}));
  ExpectResult({"Reshape", {Zeros({0, 4}), Ints({3, 0})}, {{"allowzero", 1}}},
               Zeros({3, 0}));
}

TEST(ReshapeTest, RefusesShapesThatDoNotFit) {
  ExpectInvalid({"Reshape", {Matrix(), Ints({4, -1})}}, "[2, 3] to [4, -1]");
  ExpectInvalid({"Reshape", {Matrix(), Ints({-1, -1})}}, "only one");
  ExpectInvalid({"Reshape", {Matrix(), Ints({-2, -3})}}, "below -1");
  ExpectInvalid({"Reshape", {Matrix(), Ints({1, 6, 0})}}, "no axis to copy");
  ExpectInvalid({"Reshape", {Zeros({0, 4}), Ints({0, -1})}}, "any size");
  ExpectInvalid({"Reshape", {Matrix(), F32({1}, {6})}}, "list of int64");
}

TEST(FlattenTest, CutsAtAnyAxis) {
  const Tensor x = Zeros({2, 3, 4});
  ExpectResult({"Flatten", {x}}, Zeros({2, 12}));
  ExpectResult({"Flatten", {x}, {{"axis", 0}}}, Zeros({1, 24}));
  ExpectResult({"Flatten", {x}, {{"axis", -1}}}, Zeros({6, 4}));
  ExpectResult({"Flatten", {x}, {{"axis", 3}}}, Zeros({24, 1}));
  ExpectInvalid({"Flatten", {x}, {{"axis", 4}}}, "axis 4");
}

TEST(SqueezeTest, RemovesAndInsertsAxesOfSizeOne) {
  const Tensor x = Zeros({1, 3, 1});
  ExpectResult({"Squeeze", {x}}, Zeros({3}));
  ExpectResult({"Squeeze", {x, Ints({-1})}}, Zeros({1, 3}));
  ExpectResult({"Unsqueeze", {Zeros({2, 3}), Ints({-1, 1})}},
               Zeros({2, 1, 3, 1}));
  ExpectInvalid({"Squeeze", {x, Ints({1})}}, "axis 1 of [1, 3, 1]");
  ExpectInvalid({"Unsqueeze", {x, Ints({0, -5})}}, "twice");
  ExpectInvalid({"Unsqueeze", {x, Ints({4})}}, "out of range");
}

TEST(TransposeTest, ReordersAxes) {
  ExpectResult({"Transpose", {Matrix()}}, I64({3, 2}, {1, 4, 2, 5, 3, 6}));
  const Tensor x = F32({2, 2, 2}, {0, 1, 2, 3, 4, 5, 6, 7});
  ExpectResult({"Transpose", {x}, {{"perm", List{1, 0, 2}}}},
               F32({2, 2, 2}, {0, 1, 4, 5, 2, 3, 6, 7}));
  ExpectResult({"Transpose", {x}, {{"perm", List{1, 2, 0}}}},
               F32({2, 2, 2}, {0, 4, 1, 5, 2, 6, 3, 7}));
  ExpectInvalid({"Transpose", {x}, {{"perm", List{0, 1, 1}}}}, "[0, 1, 1]");
  ExpectInvalid({"Transpose", {x}, {{"perm", List{1, 0}}}}, "3 axes");
}

TEST(ExpandTest, BroadcastsBothWays) {
  ExpectResult({"Expand", {I64({2, 1}, {1, 2}), Ints({2, 1, 2})}},
               I64({2, 2, 2}, {1, 1, 2, 2, 1, 1, 2, 2}));
  ExpectResult({"Expand", {Bools({2}, {true, false}), Ints({2, 1})}},
               Bools({2, 2}, {true, false, true, false}));
  ExpectInvalid({"Expand", {Matrix(), Ints({2})}}, "[2, 3] and [2]");
  ExpectInvalid({"Expand", {Zeros({1}), Ints({-2})}}, "-2");
}

TEST(ConcatTest, JoinsAlongAnAxis) {
  ExpectResult({"Concat",
                {Matrix(), I64({2, 0}, {}), I64({2, 1}, {7, 8})},
                {{"axis", -1}}},
               I64({2, 4}, {1, 2, 3, 7, 4, 5, 6, 8}));
  ExpectResult({"Concat", {Ints({1}), Ints({2, 3})}, {{"axis", 0}}},
               Ints({1, 2, 3}));
  ExpectInvalid({"Concat", {Zeros({2, 3}), Zeros({2, 2})}, {{"axis", 0}}},
                "[2, 3] and [2, 2]");
  ExpectInvalid({"Concat", {Zeros({2, 3}), Zeros({2})}, {{"axis", 1}}},
                "[2, 3] and [2]");
  ExpectInvalid({"Concat", {Zeros({2, 3}), Matrix()}, {{"axis", 0}}},
                "same element type");
  ExpectInvalid({"Concat", {Matrix()}}, "axis");
}

TEST(GatherTest, PicksByIndicesOfAnyRank) {
  ExpectResult({"Gather", {Matrix(), I64({}, {-1})}}, Ints({4, 5, 6}));
  ExpectResult({"Gather",
                {Matrix(), Tensor::Of<int32_t>({1, 2}, {2, 0})},
                {{"axis", 1}}},
               I64({2, 1, 2}, {3, 1, 6, 4}));
  ExpectInvalid({"Gather", {Matrix(), Ints({2})}}, "index 2");
  ExpectInvalid({"Gather", {Matrix(), Ints({-3})}}, "index -3");
  ExpectInvalid({"Gather", {Zeros({0, 3}), Ints({0})}}, "size 0");
  ExpectInvalid({"Gather", {Matrix(), Zeros({1})}}, "int32 or int64");
}

}  // namespace
}  // namespace weft::operators
