// Holds weft's own communicators to the conformance rules, on any list of
// devices. Instantiate it with
//
//   INSTANTIATE_TEST_SUITE_P(Gpu, CommunicatorConformance,
//                            testing::Values("cuda:0", "cuda:0,0,0"));
//
// The parameter is a list for ParsePlaces(), and the communicator is the one
// that OpenCommunicator() picks. A list with a device that the machine lacks is
// skipped. "cpu:0-1|sim" is for two processes, with a list each; a program that
// links this also links an OnProcesses().

#ifndef WEFT_TESTS_PLATFORM_COMMUNICATOR_CONFORMANCE_H_
#define WEFT_TESTS_PLATFORM_COMMUNICATOR_CONFORMANCE_H_

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/platform/backends.h"
#include "weft/platform/conformance/communicator_rules.h"

namespace weft {

// One process's devices, and its end of a communicator between all.
struct Ranks {
  // `lists` is as the suite's parameter. With no group, there is only one.
  Ranks(std::string_view lists, ProcessGroup* group,
        Compressor* compressor = nullptr, const SimFaults& faults = {});

  int size() const { return static_cast<int>(devices.size()); }

  // Runs a group of collectives to its end.
  void Run(std::span<const Collective> group) const { subject().Run(group); }

  conformance::Subject subject() const;

  ThreadPool pool;
  std::vector<std::shared_ptr<Device>> devices;  // Null in other processes.
  std::unique_ptr<Communicator> communicator;
};

class CommunicatorConformance : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  // In each process. A rule that is broken throws, which fails the test.
  static void Expect(void (*rule)(const conformance::Subject&));
};

}  // namespace weft

#endif  // WEFT_TESTS_PLATFORM_COMMUNICATOR_CONFORMANCE_H_
