// The `graph` dialect: a model's mathematics on tensors. GraphBase.td describes it.

#ifndef ZEROCC_DIALECTS_GRAPH_GRAPH_H
#define ZEROCC_DIALECTS_GRAPH_GRAPH_H

#include "dialects/AttributeKey.h"
#include "kernels/Call.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

namespace zerocc::graph {

class Backward;

/// The type that `graph-autocast` gives a float input or output of a library call.
enum class Precision {
  /// The training type.
  Training,
  /// A sum, or what is added to it: the training type, but float32 in a parameter's gradient.
  Accumulator,
  /// Always float32.
  Float32,
  /// Float32, and kept only for the call's derivative. No gradient can flow through it.
  Statistic,
  /// An input that the kernel widens as it reads, so that nothing need widen it before.
  AsGiven,
};

/// An input or output of a library call, by the name that its kernel knows.
struct NamedValue {
  llvm::StringRef name;
  mlir::Value value;
};

/// The verifier of the interface `LibraryCall`.
mlir::LogicalResult verifyLibraryCall(mlir::Operation *op);

} // namespace zerocc::graph

#include "dialects/graph/GraphDialect.h.inc"
#include "dialects/graph/GraphEnums.h.inc"
#include "dialects/graph/GraphInterfaces.h.inc"
#define GET_OP_CLASSES
#include "dialects/graph/GraphOps.h.inc"

namespace zerocc::graph {

/// The attributes that passes hand each other. GraphBase.td says what each holds.
constexpr IntegerKey kVocabularyAttr{{"graph.vocabulary"}}, kChunkRowsAttr{{"graph.chunk_rows"}},
    kAccumulationAttr{{"graph.accumulation"}}, kNeedsLabelsAttr{{"graph.needs_labels"}};
constexpr IntegerKey kTilesAttr{{"graph.tiles"}};
constexpr UnitKey kSaltedAttr{{"graph.salted"}}, kAgainAttr{{"graph.again"}};
constexpr AttributeKey<mlir::StringAttr> kVariantAttr{"graph.variant"};
constexpr AttributeKey<mlir::StringAttr> kWhyTiledAttr{"graph.why_tiled"};
constexpr AttributeKey<mlir::ArrayAttr> kChecksAttr{"graph.checks"};

/// The `graph.input` of a function's argument, or null.
mlir::StringAttr inputNameOf(mlir::BlockArgument argument);
void setInputName(mlir::BlockArgument argument, llvm::StringRef name);
/// Gives a model one more argument.
mlir::Value addInput(mlir::func::FuncOp model, llvm::StringRef name, mlir::Type type);

/// The function that a model defines.
constexpr llvm::StringLiteral kModelFunction = "model";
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
