#include <cstring>
#include <fstream>

#include "weft/platform/cpu/backend.h"
#include "weft/platform/cpu/host_allocator.h"
#include "weft/platform/strings.h"

namespace weft::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(Place place) : place_(place), allocator_(place) {}

  Place place() const override { return place_; }
  Allocator& allocator() override { return allocator_; }
  Allocator& staging_allocator() override { return allocator_; }
  std::unique_ptr<Stream> NewStream() override { return nullptr; }

  void Upload(void* to, const void* host, size_t bytes) override {
    if (bytes > 0) std::memcpy(to, host, bytes);
  }
  void Download(void* host, const void* from, size_t bytes) override {
    if (bytes > 0) std::memcpy(host, from, bytes);
  }

 private:
  Place place_;
  HostAllocator allocator_;
};

std::string ProcessorName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) {
      return line.substr(colon + 2);
    }
  }
  return "unknown processor";
}

}  // namespace

std::string Describe() {
  const int cores = AvailableCores();
  return StrCat(ProcessorName(), ", ", cores, cores == 1 ? " core" : " cores");
}

std::shared_ptr<Device> OpenDevice(int index) {
  return std::make_shared<CpuDevice>(Place{Backend::kCpu, index});
}

}  // namespace weft::cpu
