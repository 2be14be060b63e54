// Sorts elements into groups by their keys: the rows that each expert gets.

#ifndef ZEROCC_KERNELS_CALLS_GROUPBY_H
#define ZEROCC_KERNELS_CALLS_GROUPBY_H

#include "kernels/Call.h"
#include "kernels/Error.h"
#include "kernels/Routing.h"

#include <algorithm>

namespace zerocc::kernels {

class GroupByCall final : public CallDefinition {
public:
  GroupByCall()
      : CallDefinition({.inputs = {{"keys", Accepts::Int32}},
                        .outputs = {{"sizes", Accepts::Int32},
                                    {"sources", Accepts::Int32},
                                    {"places", Accepts::Int32}},
                        .options = {{"parts", OptionKind::Integer, 1}}}) {}

  /// It has as many runs as are of use and the workspace holds.
  static GroupByArguments arguments(const Call &call) {
    int64_t groups = call["sizes"].elements();
    auto *starts = static_cast<int32_t *>(call.workspace.address);
    return {.keys = call.address<int32_t>("keys"),
            .sizes = call.address<int32_t>("sizes"),
            .sources = call.address<int32_t>("sources"),
            .places = call.address<int32_t>("places"),
            .count = call["keys"].elements(),
            .groups = groups,
            .rows = call["sources"].elements(),
            .parts = call.integer("parts"),
            .starts = starts,
            .counters = starts ? starts + groups : nullptr,
            .runs = std::clamp<int64_t>(call.workspace.bytes / call["sizes"].bytes() - 1, 1,
                                        usefulRuns(call))};
  }

  /// The keys are read twice: to count them, and to place them.
  Work work(const Call &call) const override {
    return {.bytes = call.operandBytes() + static_cast<double>(call["keys"].bytes())};
  }

  int64_t leastWorkspaceBytes(const Call &call) const override { return bytesForRuns(call, 1); }

  int64_t workspaceBytes(const Call &call, Target target) const override {
    return bytesForRuns(call, target == Target::Cuda ? usefulRuns(call) : 1);
  }

  std::string describe(const Call &call) const override {
    return fmt::format("{} keys into {} groups", call["keys"].elements(), call["sizes"].elements());
  }

private:
  /// A warp takes a run. This many fill a GPU, and the counters stay about as few as the keys.
  static int64_t usefulRuns(const Call &call) {
    constexpr int64_t kLeastKeysOfRun = 128, kMostRuns = 2048;
    int64_t keysOfRun = std::max(kLeastKeysOfRun, call["sizes"].elements());
    return std::clamp<int64_t>(call["keys"].elements() / keysOfRun, 1, kMostRuns);
  }

  static int64_t bytesForRuns(const Call &call, int64_t runs) {
    return (1 + runs) * call["sizes"].bytes();
  }

  Refusal checkShapes(const Call &call) const override {
    for (const Operand &operand : call.operands)
      if (operand.shape.size() != 1 || operand.elements() < 1 || operand.elements() > INT32_MAX)
        return "needs vectors of 1 to 2^31 - 1 elements";
    if (!haveSameType(call["places"], call["keys"]))
      return "needs a place for each key";

    int64_t parts = call.integer("parts");
    int64_t groups = call["sizes"].elements(), rows = call["sources"].elements();
    if (parts < 1 || groups % parts != 0 || rows % parts != 0)
      return fmt::format("cannot divide {} groups and {} rows into {} parts", groups, rows, parts);
    return {};
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_GROUPBY_H
