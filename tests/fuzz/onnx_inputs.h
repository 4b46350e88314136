// ONNX models to start from, and changes that leave them valid protobuf.
// Changed bytes would mostly test protobuf's own parser.

#ifndef WEFT_TESTS_FUZZ_ONNX_INPUTS_H_
#define WEFT_TESTS_FUZZ_ONNX_INPUTS_H_

#include <cstdint>
#include <random>
#include <string>
#include <vector>

namespace weft::fuzz {

// ONNX's small node tests, with their integer inputs as initializers, and the
// small exports among the fixtures.
std::vector<std::string> OnnxSeeds();

// A model whose one initializer, a float32[4], is where `entries` says:
// "location=file offset=8".
std::string WithExternalData(const std::string& entries);

// Changes, repeats, moves or removes one field, at any depth.
std::string WithAnotherField(const std::string& bytes, std::mt19937& random);

// A small one, or one at the edge of a type.
int64_t OddInteger(std::mt19937& random);

}  // namespace weft::fuzz

#endif  // WEFT_TESTS_FUZZ_ONNX_INPUTS_H_
