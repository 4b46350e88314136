// The sim back end: asynchronous devices on the CPU, for proving that work is
// ordered as it must be. Queued work runs only when an event is polled, in an
// order drawn from a seed. Two accesses that conflict and that nothing orders
// are a failure whichever ran first. Every report ends with the seed.
// Thread-safe.
//
// A failure belongs to the whole simulation, as a fault does to a whole GPU:
// all work is skipped until any stream's ThrowIfFailed() has thrown it.

#ifndef WEFT_PLATFORM_SIM_BACKEND_H_
#define WEFT_PLATFORM_SIM_BACKEND_H_

#include <cstdint>
#include <memory>

#include "weft/platform/device.h"
#include "weft/platform/sim_faults.h"

namespace weft::sim {

class Simulation;

std::shared_ptr<Simulation> NewSimulation(uint64_t seed,
                                          const SimFaults& faults);

// Any index will do. Devices can work together if they share a simulation.
std::shared_ptr<Device> OpenDevice(std::shared_ptr<Simulation> simulation,
                                   int index);

}  // namespace weft::sim

#endif  // WEFT_PLATFORM_SIM_BACKEND_H_
