// The `sched` dialect: commands on streams, over one arena. SchedBase.td describes it.

#ifndef ZEROCC_DIALECTS_SCHED_SCHED_H
#define ZEROCC_DIALECTS_SCHED_SCHED_H

#include "dialects/sched/Streams.h"
#include "dialects/zero/Zero.h"

#include "dialects/sched/SchedDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/sched/SchedAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/sched/SchedTypes.h.inc"
#define GET_OP_CLASSES
#include "dialects/sched/SchedOps.h.inc"

namespace zerocc::sched {

// SchedBase.td says what each of these means.
constexpr AttributeKey<StreamAttr> kStreamAttr{"sched.stream"};
constexpr IntegerKey kRankAttr{{"sched.rank"}}, kRowLengthAttr{{"sched.row_length"}};
constexpr UnitKey kHostAttr{{"sched.host"}};
constexpr AttributeKey<mlir::DenseF64ArrayAttr> kTimeAttr{"sched.time"};
constexpr AttributeKey<mlir::DenseI64ArrayAttr> kLiveAttr{"sched.live"};
constexpr AttributeKey<mlir::FlatSymbolRefAttr> kBucketAttr{"sched.bucket"};
constexpr AttributeKey<MemoryAttr> kMemoryAttr{"sched.memory"};
constexpr AttributeKey<PredictionAttr> kPredictionAttr{"sched.prediction"};

/// The globals that the host writes and reads, besides states, inputs and constants.
constexpr llvm::StringLiteral kHyperparameters = "step.hyperparameters", kStepState = "step.state",
                              kDecision = "step.decision", kScores = "step.scores",
                              kInputPrefix = "input.", kExpectedCount = "input.expected_count";

constexpr size_t kContentsCount = getMaxEnumValForContents() + 1;

Stream streamOf(mlir::Operation *op);
void setStream(mlir::Operation *op, Stream stream);

/// Whether `op` does work, rather than name a buffer or order streams.
bool isCommand(mlir::Operation *op);
/// Whether `op` takes a place in a stream: a command, a record or a wait.
inline bool isIssued(mlir::Operation *op) {
  return isCommand(op) || llvm::isa<RecordOp, WaitOp>(op);
}
inline bool isCommunication(mlir::Operation *op) { return llvm::isa<CollectiveOp, ExchangeOp>(op); }

} // namespace zerocc::sched

#endif // ZEROCC_DIALECTS_SCHED_SCHED_H
