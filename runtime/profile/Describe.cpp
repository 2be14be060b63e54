// Describes a plan's ops, and the work that each does, for reports.

#include "runtime/profile/Describe.h"

#include "runtime/formats/Calls.h"
#include "runtime/formats/Traffic.h"
#include "runtime/profile/Wording.h"

#include <fmt/core.h>

namespace zerocc::report {
namespace {

using plan::typeName;

struct Work {
  std::string detail;
  double bytes = 0, flops = 0;
};

template <typename Spans = std::initializer_list<const plan::Span *>>
double totalBytes(const Spans &spans) {
  double bytes = 0;
  for (const plan::Span *span : spans)
    bytes += static_cast<double>(plan::byteCount(span));
  return bytes;
}

struct Describer {
  const plan::Plan &plan;

  Work operator()(const auto &) const { return {}; }

  Work operator()(const plan::Launch &launch) const {
    return {std::string(plan::text(plan.kernels()->Get(launch.kernel())->name())),
            totalBytes(plan::items(launch.buffers()))};
  }

  Work operator()(const plan::Call &record) const {
    kernels::Call call = plan::callOf(record);
    const kernels::CallDefinition &definition = *kernels::findCall(call.kernel);
    kernels::Work reported = definition.reportedWork(call);
    return {definition.describe(call), reported.bytes, reported.flops};
  }

  Work operator()(const plan::Clear &clear) const { return {"", totalBytes({clear.span()})}; }

  Work operator()(const plan::Copy &copy) const { return {"", 2 * totalBytes({copy.source()})}; }

  Work operator()(const plan::Sum &sum) const {
    return {fmt::format("{}x {}->{}{}", sum.piece_count(), typeName(sum.piece_type()),
                        typeName(sum.out_type()),
                        plan::byteCount(sum.addend()) > 0 ? " +addend" : ""),
            totalBytes({sum.pieces(), sum.addend(), sum.out()})};
  }

  Work operator()(const plan::PartialNorm &norm) const {
    return {std::string(typeName(norm.type())),
            totalBytes({norm.gradient()}) / plan::groupOrAlone(norm.replicas()).size()};
  }

  Work operator()(const plan::Update &update) const {
    return {EnumNameAlgorithm(update.algorithm()),
            totalBytes({update.gradient(), update.copy()}) +
                2 * totalBytes({update.master(), update.first_moment(), update.second_moment()})};
  }

  Work operator()(const plan::Collective &collective) const {
    return {fmt::format("{} of {} over {}", formatBytes(plan::wholeBytes(collective)),
                        typeName(collective.type()),
                        counted(plan::groupOrAlone(collective.group()).size(), "rank")),
            totalBytes({collective.source(), collective.destination()})};
  }
};

} // namespace

Description describe(const plan::Plan &plan, const plan::Op &op) {
  Work work;
  plan::visitCommand(op, [&](const auto &command) { work = Describer{plan}(command); });
  std::string_view kind = plan::commandName(op);
  if (const plan::Collective *collective = op.command_as_Collective())
    kind = EnumNameCollectiveKind(collective->kind());
  return {kind, std::move(work.detail), work.bytes, work.flops};
}

} // namespace zerocc::report
