#include "weft/platform/place.h"

#include <algorithm>
#include <charconv>
#include <system_error>

#include "weft/platform/error.h"
#include "weft/platform/limits.h"

namespace weft {
namespace {

Backend ParseBackend(std::string_view name) {
  for (Backend backend : {Backend::kCpu, Backend::kCuda, Backend::kSim}) {
    if (name == ToString(backend)) return backend;
  }
  Fail(ErrorCode::kInvalidArgument, "unknown back end ", Quoted(name),
       "; expected cpu, cuda or sim");
}

int ParseIndex(std::string_view digits) {
  const char* end = digits.data() + digits.size();
  unsigned index = 0;
  auto [stop, error] = std::from_chars(digits.data(), end, index);
  if (error != std::errc() || stop != end || index >= kMaxDevices) {
    Fail(ErrorCode::kInvalidArgument, Quoted(digits),
         " is not an index from 0 to ", kMaxDevices - 1);
  }
  return static_cast<int>(index);
}

// Adds "2" or "0-3".
void AddRange(Backend backend, std::string_view range,
              std::vector<Place>& places) {
  const size_t dash = range.find('-', 1);
  const int first = ParseIndex(range.substr(0, dash));
  const int last = dash == std::string_view::npos
                       ? first
                       : ParseIndex(range.substr(dash + 1));
  if (last < first) {
    Fail(ErrorCode::kInvalidArgument, "the range ", range, " runs backwards");
  }
  for (int index = first; index <= last; ++index) {
    places.push_back({backend, index});
  }
}

void AddItem(std::string_view item, std::vector<Place>& places) {
  const size_t colon = item.find(':');
  if (item.empty()) {
    Fail(ErrorCode::kInvalidArgument, "expected a device, such as cpu:0");
  } else if (colon != std::string_view::npos) {
    AddRange(ParseBackend(item.substr(0, colon)), item.substr(colon + 1),
             places);
  } else if (!places.empty() && item[0] >= '0' && item[0] <= '9') {
    AddRange(places.back().backend, item, places);
  } else {
    places.push_back({ParseBackend(item), 0});
  }
}

}  // namespace

std::string ToString(Backend backend) {
  switch (backend) {
    case Backend::kCpu:
      return "cpu";
    case Backend::kCuda:
      return "cuda";
    case Backend::kSim:
      return "sim";
  }
  return "unknown";
}

std::string ToString(Place place) {
  return StrCat(place.backend, ':', place.index);
}

std::vector<Place> ParsePlaces(std::string_view text) {
  std::vector<Place> places;
  try {
    for (size_t begin = 0; begin <= text.size();) {
      const size_t end = std::min(text.find(',', begin), text.size());
      AddItem(text.substr(begin, end - begin), places);
      if (places.size() > kMaxDevices) {
        Fail(ErrorCode::kInvalidArgument, "more than ", kMaxDevices,
             " devices");
      }
      begin = end + 1;
    }
  } catch (const Error&) {
    RethrowWithContext(StrCat("device list ", Quoted(text)));
  }
  return places;
}

}  // namespace weft
