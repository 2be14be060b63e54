// A plan file or a training binary, read as zerocc-dump reads it.

#include "runtime/profile/Trace.h"
#include "test/fuzz/Fuzz.h"
#include "tools/dump/Figures.h"
#include "tools/dump/Report.h"

void zerocc::fuzz(std::string_view bytes) {
  plan::PlanFile plan(fuzzFile("train", bytes));
  // Reports take time for each rank.
  if (plan->world_size() > 1024)
    return;
  report::formatJson(*plan);
  report::formatTables(*plan);
  if (report::hasPrediction(*plan)) {
    report::Timeline predicted = report::predictedTimeline(*plan);
    report::formatTrace(*plan, {&predicted, 1});
    report::formatHtml(*plan);
  }
}
