// For the reduce strategy: gives each update to one device.

#ifndef WEFT_DETAILS_PASSES_CHOOSE_OWNERS_H_
#define WEFT_DETAILS_PASSES_CHOOSE_OWNERS_H_

#include <map>

#include "weft/details/passes/fold_constants.h"

namespace weft::details {

struct Owners {
  std::map<const Dataflow::Node*, int> updates;

  // What leads to an update and has its shape, as its gradient does before it
  // is clipped. Reduced for any reader, it may as well be reduced to the owner.
  std::map<Value, int> gradients;
};

// An update is a node that computes a persistent's next value from the feeds.
// One that ignores them, as a step counter does, costs less to repeat on every
// device than to send. Owners are balanced by the bytes that they write.
Owners ChooseOwners(const Residue& residue, int num_devices);

}  // namespace weft::details

#endif  // WEFT_DETAILS_PASSES_CHOOSE_OWNERS_H_
