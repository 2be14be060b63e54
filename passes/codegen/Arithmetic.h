// Arithmetic on the lanes of a scalar or a vector. In registers every float is a float32 that has
// already been rounded to its tensor's type.

#ifndef ZEROCC_PASSES_CODEGEN_ARITHMETIC_H
#define ZEROCC_PASSES_CODEGEN_ARITHMETIC_H

#include "dialects/graph/Graph.h"

namespace zerocc::codegen {

using Builder = mlir::ImplicitLocOpBuilder;

/// Reports each op or type of the kernel that cannot be lowered.
mlir::LogicalResult checkLowerable(graph::KernelOp kernel);

/// The type in memory, where bf16 is i16.
mlir::Type storageType(mlir::Type element);
/// The type in registers; one lane is a scalar.
mlir::Type registerType(mlir::Type element, int64_t lanes);
mlir::Value fromStorage(Builder &b, mlir::Value stored, mlir::Type element);
mlir::Value toStorage(Builder &b, mlir::Value value, mlir::Type element);

int64_t laneCount(mlir::Value value);
mlir::Value splat(Builder &b, mlir::Value scalar, int64_t lanes);
mlir::Value splatConstant(Builder &b, mlir::TypedAttr scalar, int64_t lanes);
/// The i32 lanes first, first + step, ... for an `index` first.
mlir::Value laneSequence(Builder &b, mlir::Value first, int64_t step, int64_t lanes);

/// Applies an elementwise op of a kernel to lanes, and rounds to its result type.
mlir::Value applyElementwise(Builder &b, mlir::Operation *op, mlir::ValueRange operands,
                             bool convertsToBf16);

/// Two scalars of i32.
struct RandomKey {
  mlir::Value low, high;
};

/// The key whose element 0 is element `elements`, an `index`, of `key`.
RandomKey advance(Builder &b, RandomKey key, mlir::Value elements);

/// `kernels::uniform` of a scalar salt, for each lane of `elements`, which are unsigned i32.
mlir::Value uniform(Builder &b, RandomKey key, mlir::Value salt, mlir::Value elements);

mlir::Value reductionIdentity(Builder &b, graph::Reduction kind, int64_t lanes);
mlir::Value accumulate(Builder &b, graph::Reduction kind, mlir::Value total, mlir::Value next);
/// Combines the lanes into a scalar, in a fixed order.
mlir::Value reduceLanes(Builder &b, graph::Reduction kind, mlir::Value lanes);

} // namespace zerocc::codegen

#endif // ZEROCC_PASSES_CODEGEN_ARITHMETIC_H
