// Keeps the tokens and targets of a handwritten model within its tables.

#ifndef ZEROCC_PASSES_GRAPH_CHECKLOOKUPS_H
#define ZEROCC_PASSES_GRAPH_CHECKLOOKUPS_H

#include "dialects/graph/Graph.h"

namespace zerocc {

/// For a model that takes rows of tokens: refuses a table or a loss that has no room for all that
/// an input may hold, and adds a check of each target that the model computes. It may throw, as
/// `addChecks` does.
mlir::LogicalResult checkLookups(mlir::func::FuncOp model, int64_t vocabulary);

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_CHECKLOOKUPS_H
