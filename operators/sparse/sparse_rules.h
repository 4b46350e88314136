// The OpDef::on_sparse rules of other families' ops. Together they keep an
// embedding's gradient sparse through clipping and a step of plain SGD.
//
// They take an absent row to stay zero whatever it is multiplied by. So a
// factor that is infinite or NaN spoils only the rows that are there.

#ifndef WEFT_OPERATORS_SPARSE_SPARSE_RULES_H_
#define WEFT_OPERATORS_SPARSE_SPARSE_RULES_H_

#include <vector>

#include "weft/framework/core/op_registry.h"

namespace weft::operators {

// A view that keeps the shape.
std::vector<Value> ViewOnSparse(Rewriter& rewriter, const SparseCall& call);

// Of two sparse values of one shape.
std::vector<Value> AddOnSparse(Rewriter& rewriter, const SparseCall& call);

// By itself, or by a single number.
std::vector<Value> MulOnSparse(Rewriter& rewriter, const SparseCall& call);

// Over all axes.
std::vector<Value> SumOnSparse(Rewriter& rewriter, const SparseCall& call);

// With a sparse gradient, and no weight decay.
std::vector<Value> SgdOnSparse(Rewriter& rewriter, const SparseCall& call);

}  // namespace weft::operators

#endif  // WEFT_OPERATORS_SPARSE_SPARSE_RULES_H_
