// Explains the plan inside a training binary or a plan file.

#include "runtime/base/Error.h"
#include "runtime/base/Inputs.h"
#include "runtime/flags/RunFlags.h"
#include "runtime/profile/Comparison.h"
#include "runtime/profile/Trace.h"
#include "tools/dump/Figures.h"
#include "tools/dump/Report.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <cstring>

namespace zerocc {
namespace {

namespace fs = std::filesystem;

struct Options {
  std::string plan;
  std::optional<std::string> html, trace, profile;
  bool json = false;
};

/// No output may replace an input or the other output.
void checkOutputs(const Options &options, const plan::Model &model) {
  Inputs inputs;
  inputs.add(options.plan);
  inputs.add(options.profile.value_or(""));
  for (const flatbuffers::String *path : {model.path(), model.archive(), model.adapter_path()})
    inputs.addModel(plan::text(path));

  if (options.html)
    inputs.checkOutput("--html", *options.html);
  if (options.trace)
    inputs.checkOutput("--trace", *options.trace);

  auto placeOf = [](const std::string &file) {
    return fs::weakly_canonical(fs::current_path() / file);
  };
  if (options.html && options.trace && placeOf(*options.html) == placeOf(*options.trace))
    fail("'--trace' would overwrite {}, which '--html' also names; name another file",
         *options.trace);
}

/// A report that is cut short must not pass for a whole one.
void print(const std::string &report) {
  if (std::fwrite(report.data(), 1, report.size(), stdout) != report.size() ||
      std::fflush(stdout) != 0)
    fail("cannot write the report to standard output: {}; check where it goes",
         std::strerror(errno));
}

void dump(const Options &options) {
  plan::PlanFile plan(options.plan);
  bool writesFiles = options.html || options.trace;
  if (writesFiles && !report::hasPrediction(*plan))
    fail("{}: the plan holds no predicted times to draw; compile it again", options.plan);
  std::vector<report::Timeline> timelines{report::predictedTimeline(*plan)};
  const report::Timeline *measured =
      options.profile ? &timelines.emplace_back(report::readProfile(*plan, *options.profile))
                      : nullptr;
  checkOutputs(options, *plan->model());

  if (options.html)
    writeFile(*options.html, report::formatHtml(*plan, measured));
  if (options.trace)
    writeFile(*options.trace, report::formatTrace(*plan, timelines));
  if (options.json)
    print(report::formatJson(*plan, measured));
  else if (!writesFiles)
    print(report::formatTables(*plan) +
          (measured != nullptr ? report::formatComparison(*plan, *measured) : ""));
}

} // namespace
} // namespace zerocc

int main(int argc, char **argv) try {
  CLI::App app("Explains a plan: its predicted speed, decisions, memory and collectives.",
               "zerocc-dump");
  app.footer(R"(Examples:
  zerocc-dump train
  zerocc-dump plan --json
  zerocc-dump train --profile measured.json --html step.html)");
  zerocc::Options options;
  app.add_option("file", options.plan, "A training binary, or a plan from --plan_only")->required();
  app.add_flag("--json", options.json, "Print every figure and collective as JSON");
  app.add_option("--html", options.html,
                 "Write a page of streams and memory over time to this file");
  app.add_option("--trace", options.trace, "Write the step to this file, as a trace for Perfetto");
  app.add_option("--profile", options.profile,
                 "Set this file, from the binary's --profile, beside the prediction");
  if (zerocc::runtime::parseFlags(app, argc, argv))
    zerocc::dump(options);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
