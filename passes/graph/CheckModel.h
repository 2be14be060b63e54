// The gate between a user's model and the passes, which assume what it checks.

#ifndef ZEROCC_PASSES_GRAPH_CHECKMODEL_H
#define ZEROCC_PASSES_GRAPH_CHECKMODEL_H

#include "dialects/graph/Graph.h"

namespace zerocc {

/// Refuses, in a user's terms, what is valid MLIR but no model that the later passes can compile.
mlir::LogicalResult checkModel(mlir::ModuleOp module, mlir::func::FuncOp model);

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_CHECKMODEL_H
