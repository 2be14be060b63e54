// The `main` of every training binary.

#include "runtime/calibrate/Calibrate.h"
#include "runtime/formats/Binary.h"
#include "runtime/train/Export.h"
#include "runtime/train/Run.h"
#include "runtime/train/RunInputs.h"

#include <csignal>
#include <cstdio>

ZEROCC_RESERVE_SECTION(ZEROCC_PLAN_SECTION);

int main(int argc, char **argv) try {
  using namespace zerocc;
  // A file past `ulimit -f` is then an error with a message, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  runtime::dropLocalRank(argc, argv);
  std::optional<runtime::RunFlags> flags = runtime::parseRunFlags(argc, argv);
  if (!flags)
    return 0;

  std::string_view bytes = plan::ownSection(ZEROCC_PLAN_SECTION);
  const plan::Plan &plan =
      plan::loadPlan({reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size()}, argv[0]);
  if (flags->calibrate) {
    runtime::findInputs(plan, *flags).checkOutput("--calibrate", flags->calibrationFile);
    runtime::runCalibration(plan, *flags, runtime::createBackend);
  } else if (!flags->checkpoints.exportFrom.empty()) {
    runtime::exportCheckpoint(plan, *flags);
  } else {
    return runtime::runTraining(plan, runtime::withStageOf(plan, *flags), runtime::createBackend);
  }
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
