// Whether an op has the operands and attributes that its definition allows.
// That needs no types, so a parser can ask while it still knows the position.

#ifndef WEFT_FRAMEWORK_CORE_OP_FORM_H_
#define WEFT_FRAMEWORK_CORE_OP_FORM_H_

namespace weft {

struct Call;
struct Op;
struct OpDef;

// Without those that are left out at the end.
int CountOutputs(const Op& op);

// Whether it draws random numbers, and has yet to be given its last input.
bool LacksKey(const OpDef& def, const Op& op);

// Both throw kInvalidArgument, or kUnsupported for an unknown attribute.
void CheckCall(const OpDef& def, const Call& call);
void CheckForm(const OpDef& def, const Op& op);

}  // namespace weft

#endif  // WEFT_FRAMEWORK_CORE_OP_FORM_H_
