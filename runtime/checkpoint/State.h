// Moves a rank's training state between its arenas and a checkpoint. The checkpoint holds it by
// tensor, so it does not depend on the plan's buckets, shards or offload.

#ifndef ZEROCC_RUNTIME_CHECKPOINT_STATE_H
#define ZEROCC_RUNTIME_CHECKPOINT_STATE_H

#include "runtime/exec/Arena.h"
#include "runtime/formats/CheckpointShards.h"
#include "runtime/weights/InitialWeights.h"

namespace zerocc::runtime {

Manifest::Tensors describeTensors(const plan::Plan &plan, const InitialWeights &weights);

/// Refuses the checkpoint of another model or optimizer, or one that started from other weights
/// than those in `origin`.
void checkTensors(const Checkpoint &checkpoint, const Manifest::Tensors &tensors,
                  std::string_view origin);

/// 0 for a plan without LoCo.
uint64_t feedbackLayout(const plan::Plan &plan);

/// The key of a parameter's float32 masters.
std::string masterKey(const plan::Parameter &parameter);

/// What `saveState` writes on all ranks together.
uint64_t stateBytes(const plan::Plan &plan);

/// Ranks that hold the same shard write a slice of it each. Refuses weights that are not finite.
void saveState(const plan::Plan &plan, const Arena &arena, int rank, ShardWriter &writer);

/// Overwrites the masters and moments, but not their padding.
void loadState(const plan::Plan &plan, Arena &arena, int rank, const Checkpoint &checkpoint);

/// Restores LoCo's errors if their layout is the same. Call it after `init`, which clears them.
void loadFeedback(const plan::Plan &plan, Arena &arena, int rank, const Checkpoint &checkpoint);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_CHECKPOINT_STATE_H
