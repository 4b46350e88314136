// Prints a line for each GPU that weft can use. If there is none, prints why
// and fails.

#include <cstdio>

#include "weft/platform/backends.h"

int main() {
  int status = 1;
  for (const weft::PlaceInfo& place : weft::DescribePlaces()) {
    if (!place.name.starts_with("cuda")) continue;
    std::printf("%s: %s\n", place.name.c_str(), place.description.c_str());
    if (place.available) status = 0;
  }
  return status;
}
