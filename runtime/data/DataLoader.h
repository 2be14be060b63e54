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

  /// In a run that reads no training data, these are the rows to evaluate.
  Dataset training();
  /// `--val_size` takes its rows out of `training`.
  std::optional<Dataset> evaluation(Dataset &training);

private:
  enum class Use { Training, Evaluation };

  /// Opens the file that the flags name, or else their data sets of dataset_info.json.
  Dataset load(Use use);
  Dataset loadTensors(const std::string &file) const;
  Dataset loadTokens(const std::string &file, const std::string &datasets, Use use);

  const plan::Plan &plan;
  const RunFlags &flags;
  std::filesystem::path scratchFolder;
  DataShape shape;
  Tokenizer tokenizer;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_DATALOADER_H
