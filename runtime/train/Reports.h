// What a run reports to besides its logs. None of it that needs Python can end a run.

#ifndef ZEROCC_RUNTIME_TRAIN_REPORTS_H
#define ZEROCC_RUNTIME_TRAIN_REPORTS_H

#include "runtime/data/PythonTool.h"
#include "runtime/flags/RunFlags.h"
#include "runtime/formats/Plan.h"

namespace zerocc::runtime {

struct Reports {
  /// Empty if there are to be no events.
  std::filesystem::path tensorBoardFolder;
  bool wandb = false, plots = false;
  /// It serves those two.
  PythonTool tool;
};

/// Those that the flags or the DeepSpeed config ask for. It warns of any that cannot be had.
Reports chooseReports(const plan::Plan &plan, const RunFlags &flags);

/// Draws the logs in `folder`, if `reports` has plots.
void plotLosses(const Reports &reports, const std::filesystem::path &folder);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_REPORTS_H
