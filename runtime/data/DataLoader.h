// Opens a run's training and evaluation data.

#ifndef ZEROCC_RUNTIME_DATA_DATALOADER_H
#define ZEROCC_RUNTIME_DATA_DATALOADER_H

#include "runtime/data/Dataset.h"
#include "runtime/data/Tokenizer.h"
#include "runtime/flags/RunFlags.h"
#include "runtime/formats/Plan.h"

namespace zerocc::runtime {

/// Opens the data that a run's flags name. Any number of processes may do so at once.
class DataLoader {
public:
  DataLoader(const plan::Plan &plan, const RunFlags &flags,
             const std::filesystem::path &modelFolder, std::filesystem::path scratchFolder);

  Dataset training();
  /// `--val_size` takes its rows out of `training`.
  std::optional<Dataset> evaluation(Dataset &training);

private:
  Dataset load(const std::string &file, const std::string &datasets);
  Dataset loadTensors(const std::string &file) const;
  Dataset loadTokens(const std::string &file, const std::string &datasets);

  const plan::Plan &plan;
  const RunFlags &flags;
  std::filesystem::path scratchFolder;
  DataShape shape;
  Tokenizer tokenizer;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_DATALOADER_H
