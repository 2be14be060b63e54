// Logs a run's scalars for TensorBoard.

#ifndef ZEROCC_RUNTIME_TRAIN_TENSORBOARD_H
#define ZEROCC_RUNTIME_TRAIN_TENSORBOARD_H

#include "runtime/formats/Safetensors.h"
#include "runtime/train/Dashboard.h"

namespace zerocc::runtime {

/// Writes scalars to a new TensorBoard event file.
class EventWriter final : public Dashboard {
public:
  /// TensorBoard drops what older files in the folder hold from `firstStep` on.
  EventWriter(const std::filesystem::path &folder, int64_t firstStep);

  void write(int64_t step, const std::vector<Scalar> &scalars) override;

private:
  void writeEvent(int64_t step, std::string_view payload);

  OffsetFile file;
  uint64_t written = 0;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_TENSORBOARD_H
