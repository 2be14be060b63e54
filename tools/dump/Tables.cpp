// Writes a plan's report as text tables, with like layers folded together.

#include "runtime/profile/Wording.h"
#include "tools/dump/Figures.h"
#include "tools/dump/Report.h"

#include <fmt/format.h>

#include <map>
#include <set>

namespace zerocc::report {
namespace {

/// "layers.12.up" becomes "layers.*.up".
std::string withoutLayerNumbers(std::string_view name) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= name.size();) {
    std::string_view part = name.substr(start, name.find('.', start) - start);
    start += part.size() + 1;
    bool isNumber = !part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos;
    parts.push_back(isNumber ? "*" : part);
  }
  return fmt::format("{}", fmt::join(parts, "."));
}

/// What the tensors of all layers share: "layers.12.up" gives "layers.*".
std::string familyOf(std::string_view name) {
  std::string pattern = withoutLayerNumbers(name);
  size_t star = pattern.find('*');
  return star == std::string::npos ? pattern : pattern.substr(0, star + 1);
}

/// The most exact of a name, a pattern and a family that covers all the names of one family.
std::string commonName(const std::set<std::string_view> &names) {
  if (names.size() == 1)
    return std::string(*names.begin());
  std::string pattern = withoutLayerNumbers(*names.begin());
  bool shared = std::ranges::all_of(
      names, [&](std::string_view name) { return withoutLayerNumbers(name) == pattern; });
  return shared ? pattern : familyOf(pattern);
}

/// The parameters that a collective carries, or else its activation.
std::vector<std::string_view> namesOf(const CollectiveUse &use) {
  return use.activation.empty() ? use.tensors : std::vector{use.activation};
}

/// The size of a group tells all if it spans only nodes and data ranks.
std::string axesNote(const CollectiveUse &use) {
  bool isPlain = std::ranges::all_of(use.axes, [](plan::AxisKind axis) {
    return axis == plan::AxisKind::Node || axis == plan::AxisKind::Data;
  });
  return isPlain ? "" : fmt::format(", over {}", axisNames(use.axes));
}

/// Collectives of one kind whose first tensors are of one family.
struct FoldedRow {
  const CollectiveUse *first;
  int64_t runs = 0;
  uint64_t largest = 0, total = 0;
  std::map<std::string, std::set<std::string_view>> families;

  std::string tensors() const {
    constexpr size_t kMostNames = 3;
    std::vector<std::string> names;
    size_t count = 0;
    for (const auto &[family, members] : families) {
      if (names.size() <= kMostNames)
        names.push_back(names.size() < kMostNames ? commonName(members) : "...");
      count += members.size();
    }
    if (count <= 1)
      return names.empty() ? "-" : names.front();
    return fmt::format("{} ({})", fmt::join(names, ", "), counted(count, "tensor"));
  }
};

std::vector<FoldedRow> fold(const std::vector<CollectiveUse> &uses) {
  std::vector<FoldedRow> rows;
  std::map<std::tuple<plan::Phase, plan::CollectiveKind, plan::DType, uint32_t, std::string>,
           size_t>
      indices;
  for (const CollectiveUse &use : uses) {
    std::vector<std::string_view> names = namesOf(use);
    std::string family = (names.empty() ? "" : familyOf(names.front())) + axesNote(use);
    auto [found, isNew] =
        indices.try_emplace({use.phase, use.kind, use.type, use.groupSize, family}, rows.size());
    FoldedRow &row = isNew ? rows.emplace_back(FoldedRow{.first = &use}) : rows[found->second];
    row.runs += use.runs;
    row.largest = std::max(row.largest, use.sentBytes);
    row.total += use.runs * use.sentBytes;
    for (std::string_view tensor : names)
      row.families[familyOf(tensor)].insert(tensor);
  }
  return rows;
}

std::string formatHeading(const plan::Plan &plan, const Summary &summary) {
  std::string text;
  for (const Figure &figure : jobFigures(plan, summary))
    text += fmt::format("{:<11} {}\n", figure.label, figure.value);
  return text;
}

std::string formatFigures(std::string_view title, const std::vector<Figure> &figures) {
  std::string text = figures.empty() ? "" : fmt::format("\n{}\n", title);
  for (const Figure &figure : figures)
    text += fmt::format("  {:<28} {:>11}{}{}\n", figure.label, figure.value,
                        figure.note.empty() ? "" : "  ", figure.note);
  return text;
}

std::string formatPrediction(const plan::Plan &plan) {
  if (!hasPrediction(plan))
    return "";
  std::string text =
      formatFigures(fmt::format("Predicted for {}, not measured", plan::text(plan.hardware())),
                    predictedFigures(plan));
  auto decisions = plan::items(plan.prediction()->decisions());
  if (!decisions.empty())
    text += "\nDecisions, by those predictions\n";
  for (const plan::Decision *decision : decisions)
    text += fmt::format("  {}: {}\n      {}\n", plan::text(decision->subject()),
                        plan::text(decision->choice()), plan::text(decision->reason()));
  return text;
}

std::string formatMemory(const plan::Memory &memory) {
  std::string text = "\nMemory of one rank\n";
  auto addRow = [&](std::string_view name, uint64_t bytes) {
    text += fmt::format("  {:<28} {:>11}\n", name, formatBytes(bytes));
  };
  addRow("device", memory.device_bytes());
  addRow("  alive at the peak", memory.live_bytes_bound());
  for (const plan::MemoryUse *use : plan::items(memory.peak()))
    addRow(fmt::format("    {}", plan::text(use->kind())), use->bytes());
  if (memory.limit() > 0)
    addRow("device limit", memory.limit());
  addRow("host", memory.host_bytes());
  if (memory.disk_bytes() > 0)
    addRow("disk", memory.disk_bytes());
  return text;
}

std::string formatCollectives(const Summary &summary) {
  std::string text = fmt::format("\n{}\n", describeTraffic(summary));
  constexpr std::string_view kRow = "  {:<8}  {:<14}  {:<4}  {:>5}  {:>6}  {:>10}  {:>10}  {}\n";
  if (!summary.collectives.empty())
    text +=
        fmt::format(kRow, "phase", "kind", "type", "ranks", "runs", "largest", "sent", "tensors");
  for (const FoldedRow &row : fold(summary.collectives))
    text += fmt::format(kRow, phaseName(row.first->phase), kindName(row.first->kind),
                        plan::typeName(row.first->type), row.first->groupSize, row.runs,
                        formatBytes(row.largest), formatBytes(row.total),
                        row.tensors() + axesNote(*row.first));
  return text;
}

} // namespace

std::string formatTables(const plan::Plan &plan) {
  Summary summary = summarize(plan);
  return formatHeading(plan, summary) + formatPrediction(plan) + formatMemory(*plan.memory()) +
         formatFigures("Traffic", linkFigures(summary)) +
         formatFigures("Savings", savingFigures(summary)) + formatCollectives(summary);
}

} // namespace zerocc::report
