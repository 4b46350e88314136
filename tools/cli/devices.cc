// `weft devices`.

#include <string>
#include <vector>

#include "weft/platform/backends.h"
#include "weft/platform/strings.h"
#include "weft/tools/cli/command.h"
#include "weft/tools/cli/console.h"
#include "weft/tools/cli/json.h"

namespace weft::cli {
namespace {

void ListDevices(const std::string& /*model_path*/) {
  std::vector<Json> devices;
  std::vector<std::vector<std::string>> rows = {
      {"device", "available", "description"}};
  for (const PlaceInfo& place : DescribePlaces()) {
    devices.push_back(Json::Object({{"name", place.name},
                                    {"available", place.available},
                                    {"description", place.description}}));
    rows.push_back({place.name, place.available ? "yes" : "no",
                    Escaped(place.description)});
  }
  const std::string defaults = PlaceRanges(DefaultPlaces());
  if (FLAGS_json) {
    PrintJson({{"devices", Json::List(devices)}, {"default", defaults}});
  } else {
    Print(StrCat(Table("lll", rows), "\nDefault: ", defaults, '\n'));
  }
}

}  // namespace

Command DevicesCommand() {
  return {.name = "devices",
          .summary = "Lists the devices that this build and machine offer",
          .flags = {{"json"}},
          .example = "weft devices",
          .run = ListDevices};
}

}  // namespace weft::cli
