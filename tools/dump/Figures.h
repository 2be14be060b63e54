// The headline figures of a plan, worded once for the terminal and the page.

#ifndef ZEROCC_TOOLS_DUMP_FIGURES_H
#define ZEROCC_TOOLS_DUMP_FIGURES_H

#include "tools/dump/Summary.h"

#include <string>

namespace zerocc::report {

struct Figure {
  std::string label, value, note = {};
};

/// Whether the plan predicts a step time. The three functions after it need one.
bool hasPrediction(const plan::Plan &plan);
/// Over all ranks.
double predictedTokensPerSecond(const plan::Plan &plan);
double predictedMfu(const plan::Plan &plan);
std::vector<Figure> predictedFigures(const plan::Plan &plan);

/// The target, the ranks, the parameters and the batch.
std::vector<Figure> jobFigures(const plan::Plan &plan, const Summary &summary);

/// A step's bytes on each link that it uses, and what each option saved.
std::vector<Figure> linkFigures(const Summary &summary);
std::vector<Figure> savingFigures(const Summary &summary);

/// What the collectives of one step come to, in a sentence.
std::string describeTraffic(const Summary &summary);

} // namespace zerocc::report

#endif // ZEROCC_TOOLS_DUMP_FIGURES_H
