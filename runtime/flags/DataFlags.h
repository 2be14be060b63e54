// The run flags that say which data to read, and how it becomes rows.

#ifndef ZEROCC_RUNTIME_FLAGS_DATAFLAGS_H
#define ZEROCC_RUNTIME_FLAGS_DATAFLAGS_H

#include "runtime/formats/Objective.h"

#include <cstdint>
#include <optional>
#include <string>

namespace CLI {
class App;
class Option;
} // namespace CLI

namespace zerocc::runtime {

struct RunFlags;

/// LLaMA-Factory's data arguments.
struct DataFlags {
  std::string dataset, evalDataset, datasetDir = "data";
  plan::Objective objective = plan::Objective::Unnamed;
  std::string chatTemplate, tokenizedPath;
  std::string mixStrategy = "concat", interleaveProbabilities;
  std::optional<std::string> defaultSystem;
  std::optional<bool> packing, enableThinking;
  bool trainOnPrompt = false, maskHistory = false, dropLast = false;
  std::optional<int64_t> maxSamples;
  int64_t packingGroup = 1000;
  double valSize = 0;
};

/// Registers them under the heading `group`. `flags` must outlive parsing.
void addDataFlags(CLI::App &app, DataFlags &flags, const std::string &group);

/// `--stage` alone, which compiling needs too.
CLI::Option *addStageFlag(CLI::App &app, DataFlags &flags);

/// Whether the flags name something to evaluate on.
bool evaluates(const RunFlags &flags);

/// False for a run that only evaluates, on data of its own.
bool readsTrainingData(const RunFlags &flags);

/// The checks that need no file.
void checkDataFlags(const RunFlags &flags);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FLAGS_DATAFLAGS_H
