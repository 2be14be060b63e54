// The `zero` dialect: how weights, gradients and optimizer state are spread over ranks.

#ifndef ZEROCC_DIALECTS_ZERO_ZERO_H
#define ZEROCC_DIALECTS_ZERO_ZERO_H

#include "dialects/AttributeKey.h"
#include "dialects/graph/Graph.h"
#include "dialects/zero/Mesh.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace zerocc::zero {

/// Elements `begin` to `end` of a bucket, and the floats of its scales that decode them: a row for
/// each group.
struct ScaledTensor {
  int64_t begin, end, groupElements;
  int64_t firstScale, scales;
};

} // namespace zerocc::zero

#include "dialects/zero/ZeroDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/zero/ZeroAttrs.h.inc"
#include "dialects/zero/ZeroInterfaces.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/zero/ZeroTypes.h.inc"
#define GET_OP_CLASSES
#include "dialects/zero/ZeroOps.h.inc"

namespace zerocc::zero {

/// The entry points of a plan.
constexpr llvm::StringLiteral kInitEntry = "init", kStepEntry = "step", kEvalEntry = "eval",
                              kExportEntry = "export";

// ZeroBase.td says what each of these means.
constexpr IntegerKey kFetchAttr{{"zero.fetch"}}, kLeadAttr{{"zero.lead"}};
constexpr IntegerKey kRepeatFetchAttr{{"zero.repeat_fetch"}}, kRepeatLeadAttr{{"zero.repeat_lead"}};
constexpr IntegerKey kRecomputeAttr{{"zero.recompute"}};
constexpr UnitKey kRepeatAttr{{"zero.repeat"}}, kChosenAttr{{"zero.chosen"}};
constexpr AttributeKey<mlir::DenseI64ArrayAttr> kEvictAttr{"zero.evict"};
constexpr AttributeKey<PlanAttr> kPlanAttr{"zero.plan"};
constexpr AttributeKey<mlir::DictionaryAttr> kHardwareAttr{"zero.hardware"};

/// The fields of `zero.hardware`, besides `kRateFields`.
constexpr llvm::StringLiteral kRanksPerNodeField = "ranks_per_node", kTargetField = "target";

/// The room that elements of any type take, quantised or not.
int64_t bytesFor(mlir::Type elementType, int64_t elements);

inline FlatType flatTypeOf(mlir::Value value) { return llvm::cast<FlatType>(value.getType()); }

/// The moments that an algorithm keeps for each element.
int64_t momentCount(Algorithm algorithm);

/// The module's mesh, or null after an error that tells which pass makes it.
MeshOp requireMesh(mlir::ModuleOp module);

} // namespace zerocc::zero

#endif // ZEROCC_DIALECTS_ZERO_ZERO_H
