// Logs a run's scalars for TensorBoard.

#ifndef ZEROCC_RUNTIME_TRAIN_TENSORBOARD_H
#define ZEROCC_RUNTIME_TRAIN_TENSORBOARD_H

#include "runtime/flags/RunFlags.h"
#include "runtime/formats/Safetensors.h"

namespace zerocc::runtime {

/// Where the flags or the DeepSpeed config ask for events; empty if they do not. It warns of other
/// services in `--report_to`.
std::filesystem::path tensorBoardFolder(const plan::Training &training, const RunFlags &flags);

/// Writes scalars to a new TensorBoard event file.
class EventWriter {
public:
  struct Scalar {
    std::string_view tag;
    double value;
  };

  /// TensorBoard drops what older files in the folder hold from `firstStep` on.
  EventWriter(const std::filesystem::path &folder, int64_t firstStep);

  void write(int64_t step, std::initializer_list<Scalar> scalars);

private:
  void writeEvent(int64_t step, std::string_view payload);

  OffsetFile file;
  uint64_t written = 0;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_TENSORBOARD_H
