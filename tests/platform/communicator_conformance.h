// What every Communicator must do, on any list of devices. Instantiate it with
//
//   INSTANTIATE_TEST_SUITE_P(Gpu, CommunicatorConformance,
//                            testing::Values("cuda:0", "cuda:0,0,0"));
//
// The parameter is a list for ParsePlaces(), and the communicator is the one
// that OpenCommunicator() picks. A list with a device that the machine lacks is
// skipped.

#ifndef WEFT_TESTS_PLATFORM_COMMUNICATOR_CONFORMANCE_H_
#define WEFT_TESTS_PLATFORM_COMMUNICATOR_CONFORMANCE_H_

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "weft/platform/communicator.h"
#include "weft/platform/device.h"
#include "weft/platform/thread_pool.h"

namespace weft {

class CommunicatorConformance : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  int ranks() const { return static_cast<int>(devices_.size()); }

  ThreadPool pool_{3};
  std::vector<std::shared_ptr<Device>> devices_;
  std::unique_ptr<Communicator> communicator_;
};

}  // namespace weft

#endif  // WEFT_TESTS_PLATFORM_COMMUNICATOR_CONFORMANCE_H_
