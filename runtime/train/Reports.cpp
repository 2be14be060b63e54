// Reads `--report_to`, and asks Python whether it has the packages.

#include "runtime/train/Reports.h"

#include "runtime/base/Error.h"
#include "runtime/data/BackgroundTool.h"

#include <set>
#include <sstream>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

std::set<std::string> servicesIn(std::string list) {
  for (char &letter : list)
    letter = letter == ',' ? ' ' : static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));

  std::set<std::string> names;
  std::istringstream words(list);
  for (std::string name; words >> name;) {
    if (name != "tensorboard" && name != "wandb" && name != "all" && name != "none")
      warn("'--report_to' names '{}', which gets no logs; use tensorboard or wandb, or see "
           "metrics.jsonl",
           name);
    names.insert(name);
  }
  return names;
}

fs::path tensorBoardFolder(const plan::Training &training, const RunFlags &flags, bool isNamed) {
  std::string_view configured = plan::text(training.tensorboard_folder());
  const std::string &given = flags.reports.loggingDir;
  if (!isNamed && configured.empty() && (given.empty() || !flags.reports.services.empty()))
    return {};
  if (!given.empty())
    return given;
  return configured.empty() ? fs::path(flags.outputDir) / "runs" : configured;
}

bool hasPackage(const PythonTool &tool, const char *package, const char *flag) try {
  tool.run({"--require", package});
  return true;
} catch (const Error &error) {
  warn("the run goes on without {}: {}", flag, error.what());
  return false;
}

} // namespace

Reports chooseReports(const plan::Plan &plan, const RunFlags &flags) {
  std::set<std::string> services = servicesIn(flags.reports.services);
  if (!flags.trains) {
    if (services.contains("wandb") || services.contains("tensorboard"))
      warn("'--report_to' has no effect without training; the loss is in eval_results.json");
    return {};
  }

  Reports reports{.tool = {.name = "zerocc-report",
                           .purpose = "it",
                           .toolsFolder = plan::text(plan.tools_path())}};
  // Nothing leaves the machine unless wandb is named, so `all` is not enough for it.
  reports.tensorBoardFolder = tensorBoardFolder(
      *plan.training(), flags, services.contains("tensorboard") || services.contains("all"));
  reports.wandb =
      services.contains("wandb") && hasPackage(reports.tool, "wandb", "'--report_to' wandb");
  reports.plots = flags.reports.plots && hasPackage(reports.tool, "matplotlib", "'--plot_loss'");
  return reports;
}

void plotLosses(const Reports &reports, const fs::path &folder) {
  constexpr double kMostSeconds = 120;
  if (reports.plots)
    BackgroundTool(reports.tool, {"--plot=" + folder.string()}, "plotting").finish(kMostSeconds);
}

} // namespace zerocc::runtime
