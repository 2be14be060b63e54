// Puts the weights that a run starts from into a rank's arena, in the types that its buckets store.

#ifndef ZEROCC_RUNTIME_WEIGHTS_LOADSHARDS_H
#define ZEROCC_RUNTIME_WEIGHTS_LOADSHARDS_H

#include "runtime/exec/Arena.h"
#include "runtime/weights/InitialWeights.h"

namespace zerocc::runtime {

/// Fills this rank's shard of every bucket, reading no more than that, and zeroes the moments.
/// With `frozenOnly`, the masters are left zero too, for a checkpoint to fill.
void loadShards(const plan::Plan &plan, const InitialWeights &weights, Arena &arena, int rank,
                bool frozenOnly = false);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_WEIGHTS_LOADSHARDS_H
