// What a plan does in one step, counted without running it.

#ifndef ZEROCC_TOOLS_DUMP_SUMMARY_H
#define ZEROCC_TOOLS_DUMP_SUMMARY_H

#include "tools/dump/Links.h"

namespace zerocc::report {

/// One collective op of `step`. An exchange is an all-to-all over all ranks.
struct CollectiveUse {
  plan::CollectiveKind kind;
  plan::Phase phase;
  plan::DType type;
  uint32_t groupSize;
  /// By the rank that sends most in the whole step.
  uint64_t sentBytes;
  int64_t runs;
  /// The parameters that it carries.
  std::vector<std::string_view> tensors;
  /// The op's name, if it carries no parameter.
  std::string_view activation = {};
  /// Those that its group spans.
  std::vector<plan::AxisKind> axes = {};
};

struct RowLength {
  int64_t tokens;
  plan::Traffic traffic;
};

/// Of the longest rows. Where ranks or nodes differ, a figure is the largest. It refers to the
/// plan's strings.
struct Summary {
  int64_t parameters = 0, trainableParameters = 0;
  /// Those that one token uses.
  int64_t activeParameters = 0;
  plan::Traffic traffic;
  NodeTraffic node;
  OffloadTraffic offload;
  std::vector<Saving> savings;
  int64_t hostSyncs = 0;
  std::vector<CollectiveUse> collectives;
  /// The longest first.
  std::vector<RowLength> rowLengths;
};

Summary summarize(const plan::Plan &plan);

} // namespace zerocc::report

#endif // ZEROCC_TOOLS_DUMP_SUMMARY_H
