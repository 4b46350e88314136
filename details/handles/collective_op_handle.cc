#include "weft/details/handles/collective_op_handle.h"

#include "glog/logging.h"
#include "weft/details/topology.h"

namespace weft::details {

CollectiveOpHandle::CollectiveOpHandle(Conversion conversion,
                                       const Distributed& from,
                                       const Distributed& to)
    : OpHandle(kManyDevices, from.present(), to.present()),
      variable_(from.name) {
  using enum Layout::Kind;
  CHECK(from.layout.is(conversion.from) && to.layout.is(conversion.to) &&
        from.type == to.type)
      << StrCat("no such conversion: ", from.type, ' ', from.layout, " to ",
                to.type, ' ', to.layout);

  collective_ = {
      .kind = conversion.collective,
      .dtype = from.type.dtype,
      .reduction = from.layout.reduction,
      .root = from.layout.is(kOn) ? from.layout.device : to.layout.device,
      .destination = to.layout.device,
      .count = from.type.size(),
  };
  const Layout& split = from.layout.is(kSplit) ? from.layout : to.layout;
  if (split.is(kSplit)) {
    const FlatSplit flat(split, from.type.shape);
    collective_.outer = flat.outer;
    for (int64_t row : split.bounds) bounds_.push_back(row * flat.inner);
  }
}

std::string CollectiveOpHandle::Describe() const {
  return StrCat(kind(), " of ", Quoted(variable_));
}

Action CollectiveOpHandle::Bind(const Binding& binding) const {
  return {
      [this, communicator = binding.communicator](const Operands& operands) {
        if (collective_.count == 0) return;
        const Collective collective =
            CollectiveOn(operands.inputs, operands.outputs);
        communicator->Run({&collective, 1});
      }};
}

Collective CollectiveOpHandle::CollectiveOn(
    std::span<const void* const> inputs, std::span<void* const> outputs) const {
  Collective collective = collective_;
  collective.bounds = bounds_;
  collective.inputs = inputs;
  collective.outputs = outputs;
  return collective;
}

}  // namespace weft::details
