#include "weft/platform/backends.h"
#include "weft/tests/details/handles/handle_test.h"

namespace weft::details {

std::vector<std::string> PlacesToTest() {
  std::vector<std::string> places = {"cuda:0", "cuda:0,0", "cuda:0,0,0",
                                     "cuda:0,0,0,0,0,0,0,0", "cpu:0,cuda:0,0"};
  if (DefaultPlaces().size() > 1) places.emplace_back("cuda:0-1");  // By NCCL.
  return places;
}

}  // namespace weft::details
