// From a library call in the IR, on tensors or on buffers, to the form that its kernel's definition
// takes.

#ifndef ZEROCC_DIALECTS_GRAPH_LIBRARYCALL_H
#define ZEROCC_DIALECTS_GRAPH_LIBRARYCALL_H

#include "dialects/graph/Graph.h"

#include "mlir/IR/DialectInterface.h"

#include <mutex>
#include <unordered_set>

namespace zerocc::graph {

/// The optional input of a kernel that `accumulates`.
constexpr llvm::StringLiteral kAddendInput = "addend";

/// A call as the IR has it. It refers to its parts, and so must not outlive them.
struct CallParts {
  llvm::StringRef kernel;
  llvm::ArrayRef<NamedValue> inputs, outputs;
  llvm::ArrayRef<mlir::NamedAttribute> options;

  /// Reports at `op` if no kernel has the name, or if the kernel refuses the call.
  mlir::LogicalResult verify(mlir::Operation *op) const;

  /// For parts that have been verified. The operands have no addresses.
  kernels::Call describe() const;
};

/// The forms of call that their kernels have accepted, in one context. A model's layers repeat a
/// few forms and the IR is verified after every pass, so asking each time would take a tenth of a
/// compile.
class AcceptedCalls : public mlir::DialectInterface::Base<AcceptedCalls> {
public:
  explicit AcceptedCalls(mlir::Dialect *dialect) : Base(dialect) {}

  /// Runs `verify`, unless it has passed for an op with the same name, types and attributes.
  static mlir::LogicalResult verifyOnce(mlir::Operation *op,
                                        llvm::function_ref<mlir::LogicalResult()> verify);

private:
  std::mutex mutex;
  std::unordered_set<size_t> hashes;
};

} // namespace zerocc::graph

#endif // ZEROCC_DIALECTS_GRAPH_LIBRARYCALL_H
