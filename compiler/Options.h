// What is fixed when compiling, once the flags and the DeepSpeed config have been reconciled.

#ifndef ZEROCC_COMPILER_OPTIONS_H
#define ZEROCC_COMPILER_OPTIONS_H

#include "passes/Options.h"
#include "runtime/formats/Objective.h"
#include "runtime/formats/Rates.h"

namespace zerocc {

/// What the passes read, and what only the importers and the plan need.
struct Options : StepOptions {
  plan::Target target = plan::Target::Cpu;
  std::string hardware;
  Rates rates;
  int64_t ranksPerNode = 1;

  int64_t rowLength = 0, microBatch = 1;
  /// Rows are packed, and attention keeps their documents apart.
  bool neatPacking = false;

  /// With pairs, `microBatch` counts those.
  plan::Objective objective = plan::Objective::Unnamed;
  std::string pairLoss = "sigmoid";
  bool hasReference = false;

  double normType = 2;
  plan::Scheduler scheduler = plan::Scheduler::Trainer;
  std::vector<plan::SettingT> settings;

  /// Empty unless the config asks for TensorBoard events.
  std::string tensorBoardFolder;

  int64_t rowsInMicroBatch() const { return microBatch * plan::rowsPerExample(objective); }
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_OPTIONS_H
