// Where a rank stands in the plan's mesh, and what follows from that for its data.

#ifndef ZEROCC_RUNTIME_FORMATS_MESH_H
#define ZEROCC_RUNTIME_FORMATS_MESH_H

#include "runtime/formats/Plan.h"

namespace zerocc::plan {

/// How many different micro-batches the ranks hold at a time. Ranks that differ only along Sequence
/// axes count as one.
int batchRanks(const Plan &plan);

/// The ranks that split each row. They are neighbours.
int sequenceRanks(const Plan &plan);

/// The ranks that divide the experts among them.
int expertRanks(const Plan &plan);

/// Which of the `batchRanks` micro-batches `rank` holds.
int batchIndex(const Plan &plan, int rank);

/// The rows of one optimizer step, over all ranks.
int64_t globalBatchRows(const Plan &plan);

/// The axes along which the members of `group` differ, outermost first.
std::vector<AxisKind> axesOf(const Plan &plan, Group group);

} // namespace zerocc::plan

#endif // ZEROCC_RUNTIME_FORMATS_MESH_H
