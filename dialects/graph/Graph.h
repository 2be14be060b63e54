#ifndef ZEROCC_DIALECTS_GRAPH_GRAPH_H
#define ZEROCC_DIALECTS_GRAPH_GRAPH_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

namespace zerocc::graph {
class Backward;
} // namespace zerocc::graph

#include "dialects/graph/GraphDialect.h.inc"
#include "dialects/graph/GraphEnums.h.inc"
#include "dialects/graph/GraphInterfaces.h.inc"
#define GET_OP_CLASSES
#include "dialects/graph/GraphOps.h.inc"

namespace zerocc::graph {

/// The function that a model defines, and the attributes that describe its inputs.
constexpr llvm::StringLiteral kModelFunction = "model", kInputAttr = "graph.input",
                              kVocabularyAttr = "graph.vocabulary";
/// An imported model's inputs are named by this and their number.
constexpr llvm::StringLiteral kColumnInput = "column";

inline mlir::RankedTensorType typeOf(mlir::Value tensor) {
  return llvm::cast<mlir::RankedTensorType>(tensor.getType());
}
inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value tensor) { return typeOf(tensor).getShape(); }
inline mlir::Type elementTypeOf(mlir::Value tensor) { return typeOf(tensor).getElementType(); }

/// Whether `op` is an `arith` or `math` op that maps tensors element by element.
bool isElementwise(mlir::Operation *op);

/// Whether `op` may stand in the body of a `graph.kernel`.
bool isFusable(mlir::Operation *op);

/// The number in every element of `tensor`, if that is a splat constant.
std::optional<double> splatOf(mlir::Value tensor);

} // namespace zerocc::graph

#endif // ZEROCC_DIALECTS_GRAPH_GRAPH_H
