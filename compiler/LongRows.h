// The measures that are taken, one after another, for rows that do not fit.

#ifndef ZEROCC_COMPILER_LONGROWS_H
#define ZEROCC_COMPILER_LONGROWS_H

#include "compiler/Options.h"
#include "dialects/zero/Zero.h"

namespace zerocc {

/// The device memory of the smallest plan under some options.
struct Need {
  static Need of(const Options &options, zero::PlanAttr plan);

  int64_t sequenceRanks = 1;
  bool longRows = false, fits = false;
  int64_t bytes = 0;
  /// What would be left without any activations, and the least that those could take.
  int64_t fixedBytes = 0, activationBytes = 0;
};

/// Whole rows come first, then tiles and offload, and then the same with each row split over ever
/// more ranks. Each is another program, so it passes over those that earlier ones show to be
/// hopeless.
class Ladder {
public:
  /// Refuses a given number of ranks that cannot work.
  Ladder(mlir::ModuleOp model, const Options &given);

  /// One that `seeksSmallest` also tries the last, if that would only make the refusal more exact.
  std::optional<Options> next(bool seeksSmallest);
  /// What came of the latest, which did not fit.
  void record(const Need &need) { needs.push_back(need); }

  /// All, the mildest first.
  llvm::ArrayRef<Options> getRungs() const { return rungs; }

  /// Adds the choice of ranks to the plan's report.
  void explain(const Options &chosen, plan::PlanT &plan) const;

private:
  bool mayFit(const Options &rung) const;

  bool isGiven;
  std::vector<Options> rungs;
  size_t taken = 0;
  std::vector<Need> needs;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_LONGROWS_H
