// The door to the CUDA back end. It shows no CUDA type, and a build without
// CUDA has it too. Thread-safe.

#ifndef WEFT_PLATFORM_CUDA_BACKEND_H_
#define WEFT_PLATFORM_CUDA_BACKEND_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weft/platform/communicator.h"
#include "weft/platform/device.h"
#include "weft/platform/process_group.h"

namespace weft::cuda {

// One line for each GPU. Throws kUnavailable, saying why, if there is none.
std::vector<std::string> DescribeGpus();

// A new logical device on that GPU. Its memory is `memory`'s, if that is given.
// Throws kUnavailable.
std::shared_ptr<Device> OpenDevice(
    int index, const std::shared_ptr<Allocator>& memory = {});

// Why there is no NCCL to use, or nothing if there is. Needs no GPU.
std::string WhyNoNccl();

// The devices must be on distinct GPUs, and outlive the result. Returns null if
// NCCL's library is not installed.
std::unique_ptr<Communicator> OpenNcclCommunicator(
    std::span<const std::shared_ptr<Device>> devices);

// Why NCCL cannot join every process's `devices`, which are GPUs, or nothing if
// it can. It takes a round, and all get the same answer. Places cannot tell:
// cuda:0 is one card in two processes, or two, by their hosts and what they
// see.
std::string WhyNoNccl(std::span<const std::shared_ptr<Device>> devices,
                      ProcessGroup& group, ProcessGroup::Seconds timeout);

// One communicator for every process's `devices`, if WhyNoNccl() found nothing.
// Opening it and each Run() take rounds of `group`, which must outlive it. If
// either throws, the caller tells the others with ShareFailure().
std::unique_ptr<Communicator> OpenNcclCommunicator(
    std::span<const std::shared_ptr<Device>> devices, ProcessGroup& group,
    ProcessGroup::Seconds timeout);

}  // namespace weft::cuda

#endif  // WEFT_PLATFORM_CUDA_BACKEND_H_
