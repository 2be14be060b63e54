// The reference model of DPO and KTO: its weights, and what it makes of each row.

#ifndef ZEROCC_RUNTIME_TRAIN_REFERENCE_H
#define ZEROCC_RUNTIME_TRAIN_REFERENCE_H

#include "runtime/flags/RunFlags.h"
#include "runtime/formats/CheckpointShards.h"
#include "runtime/train/Rewards.h"
#include "runtime/weights/InitialWeights.h"

namespace zerocc::runtime {

/// Null unless the loss has a reference, and that is not the weights that training starts from.
/// `start` is where those are.
std::unique_ptr<InitialWeights> openReference(const plan::Plan &plan, const RunFlags &flags,
                                              const std::optional<std::filesystem::path> &start);

/// The reference's log-probability of each document of a data set, as far as it is known.
class ReferenceTable {
public:
  /// It takes what `checkpoint`, which may be null, holds for these rows, weights and precision.
  ReferenceTable(const plan::Plan &plan, const InitialWeights &weights, const Dataset &data,
                 const Checkpoint *checkpoint);

  std::span<const float> values() const { return byDocument; }
  bool lacksAny(std::span<const Answer> answers) const;

  /// A value that is known stays as it is.
  void record(std::span<const ScoredAnswer> answers);
  void save(ShardWriter &writer) const;

  const std::string key;

private:
  /// NaN where it is not known.
  std::vector<float> byDocument;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_REFERENCE_H
