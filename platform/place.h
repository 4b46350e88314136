// A Place says where a logical device lives. Several devices may share one.
//
// A plain value, which holds no device open. The functions are thread-safe.

#ifndef WEFT_PLATFORM_PLACE_H_
#define WEFT_PLATFORM_PLACE_H_

#include <string>
#include <string_view>
#include <vector>

namespace weft {

enum class Backend {
  kCpu,   // Runs kernels at once, on the thread pool.
  kCuda,  // Queues kernels on a GPU.
  kSim,   // Queues CPU kernels, runs them late and checks their order.
};

struct Place {
  Backend backend = Backend::kCpu;
  int index = 0;

  bool operator==(const Place&) const = default;
};

// Whether work for this place goes through streams.
inline bool IsAsynchronous(Place place) {
  return place.backend != Backend::kCpu;
}

// "cpu", and "cpu:0".
std::string ToString(Backend backend);
std::string ToString(Place place);

// Reads lists such as "cpu:0-3", "cuda:0,0" and "cpu:0,cuda:0-1". A back end
// alone, "cpu", means its device 0. Throws kInvalidArgument.
std::vector<Place> ParsePlaces(std::string_view text);

}  // namespace weft

#endif  // WEFT_PLATFORM_PLACE_H_
