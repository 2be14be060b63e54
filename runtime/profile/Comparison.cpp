// Compares measured times with predicted ones, and prints them as a table.

#include "runtime/profile/Comparison.h"

#include "runtime/profile/Wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>

namespace zerocc::report {
namespace {

using NameOf = std::function<std::string(const TimedOp &)>;

std::vector<ComparedOps> sumBy(const NameOf &nameOf, const Timeline &predicted,
                               const Timeline &measured) {
  std::map<std::string, ComparedOps> sums;
  for (size_t index = 0; index < measured.loops.size(); ++index) {
    const Loop &loop = measured.loops[index];
    for (size_t position = 0; position < loop.ops.size(); ++position) {
      const TimedOp &timed = loop.ops[position];
      std::string name = nameOf(timed);
      ComparedOps &sum = sums.try_emplace(name, ComparedOps{name}).first->second;
      sum.calls += loop.trips();
      sum.predicted += loop.trips() * predicted.loops[index].ops[position].seconds;
      sum.measured += loop.trips() * timed.seconds;
      sum.bytes += loop.trips() * timed.what.bytes;
      sum.flops += loop.trips() * timed.what.flops;
    }
  }
  std::vector<ComparedOps> rows;
  rows.reserve(sums.size());
  for (auto &[name, sum] : sums)
    rows.push_back(std::move(sum));
  std::ranges::sort(rows, std::greater(), &ComparedOps::measured);
  return rows;
}

constexpr std::string_view kRow = "  {:>12} {:>12} {:>8} {:>8} {:>7} {:>8}  {}\n";

std::string formatRows(std::string_view heading, const std::vector<ComparedOps> &rows) {
  std::string text = "\n" + fmt::format(kRow, "predicted ms", "measured ms", "error", "calls",
                                        "GB/s", "GFLOP/s", heading);
  for (const ComparedOps &row : rows) {
    auto rate = [&](double work) {
      return work > 0 && row.measured > 0 ? fmt::format("{:.1f}", 1e-9 * work / row.measured) : "";
    };
    bool comparable = row.predicted > 0 && row.measured > 0;
    text += fmt::format(
        kRow, row.predicted > 0 ? fmt::format("{:.3f}", 1e3 * row.predicted) : "-",
        fmt::format("{:.3f}", 1e3 * row.measured),
        comparable ? fmt::format("{:+.1f}%", 100 * (row.predicted / row.measured - 1)) : "",
        row.calls > 0 ? std::to_string(row.calls) : "", rate(row.bytes), rate(row.flops), row.name);
  }
  return text;
}

} // namespace

Comparison compare(const plan::Plan &plan, const Timeline &measured) {
  Timeline predicted = predictedTimeline(plan);
  NameOf kind = [](const TimedOp &timed) { return std::string(timed.what.kind); };
  NameOf detail = [](const TimedOp &timed) {
    const Description &what = timed.what;
    return fmt::format("{}{}{}", what.kind, what.detail.empty() ? "" : " ", what.detail);
  };
  return {sumBy(kind, predicted, measured), sumBy(detail, predicted, measured)};
}

std::string formatComparison(const plan::Plan &plan, const Timeline &measured) {
  Timeline predicted = predictedTimeline(plan);
  Comparison comparison = compare(plan, measured);
  NameOf stream = [&](const TimedOp &timed) {
    return "ops on " + streamName(plan, timed.op->stream());
  };
  std::vector<ComparedOps> totals = sumBy(stream, predicted, measured);
  totals.push_back({"the step", 0, predicted.stepSeconds, measured.stepSeconds});
  return fmt::format("\nOne step of rank 0: {}; {}\n", title(plan, predicted),
                     title(plan, measured)) +
         formatRows("in all", totals) + formatRows("kind of op", comparison.byKind) +
         formatRows("kernel or shape", comparison.byDetail);
}

} // namespace zerocc::report
