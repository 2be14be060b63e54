// Which forward ops to drop first. Checkpoints are found from the flow of data, not from layers.

#include "passes/planner/Timeline.h"

#include <cmath>

namespace zerocc::planner {
namespace {

class ForwardPass {
public:
  explicit ForwardPass(const Program &program)
      : program(program), saved(program.activations.size()) {
    length = std::ranges::count(program.ops, false, &Op::backward);
    lastUse.resize(length);
    for (int op = 0; op < std::ssize(program.ops); ++op)
      for (int input : program.ops[op].inputs) {
        if (op >= length)
          saved[input] = true;
        else
          lastUse[program.activations[input].producer] = op;
      }
  }

  /// The ops after which there is a checkpoint. With checkpoints of c bytes and s bytes saved in
  /// all, stretches between them that save sqrt(c s) each need the least memory.
  std::vector<int> findCuts() const {
    MemoryProfile profile(length);
    int64_t total = 0;
    for (int op = 0; op < length; ++op) {
      profile.hold(op, lastUse[op] - 1, bytesOf(op, false));
      total += bytesOf(op, true);
    }
    std::vector<int64_t> crossing = std::move(profile).totals(), sorted = crossing;
    std::ranges::sort(sorted);
    // The very cheapest cuts lie at the two ends, outside the model's repeating part.
    int64_t cheap = sorted[length / 12];
    double target = std::sqrt(static_cast<double>(cheap) * total);

    std::vector<int> cuts;
    int64_t since = 0;
    for (int op = 0; op < length; ++op) {
      since += bytesOf(op, true);
      if (op + 1 == length || (crossing[op] <= cheap && since >= target * 2 / 3)) {
        cuts.push_back(op);
        since = 0;
      }
    }
    return cuts;
  }

  /// 0 is a streaming kernel on what is saved anyway, 1 any other work but attention, 2 attention.
  std::optional<int> tierOf(int index, int cut) const {
    const Op &op = program.ops[index];
    if (!op.repeatable || lastUse[index] > cut)
      return {};
    if (op.work.kind == kernels::WorkKind::Attention)
      return 2;
    bool fromSaved = std::ranges::all_of(op.inputs, [&](int input) { return saved[input]; });
    return op.work.kind == kernels::WorkKind::Streaming && fromSaved ? 0 : 1;
  }

  int length;

private:
  int64_t bytesOf(int op, bool savedOnly) const {
    int64_t bytes = 0;
    for (int output : program.ops[op].outputs)
      bytes += !savedOnly || saved[output] ? program.activations[output].bytes : 0;
    return bytes;
  }

  const Program &program;
  std::vector<bool> saved;
  /// The last forward op that uses a result of each.
  std::vector<int> lastUse;
};

} // namespace

std::vector<std::vector<bool>> recomputationLevels(const Program &program) {
  constexpr int kTiers = 3, kLevelsInTier = 12;
  std::vector<bool> dropped(program.ops.size());
  std::vector<std::vector<bool>> levels{dropped};
  ForwardPass forward(program);
  if (forward.length == 0)
    return levels;

  std::vector<int> cuts = forward.findCuts();
  int stretches = std::ssize(cuts);
  for (int tier = 0; tier < kTiers; ++tier)
    for (int stretch = 0, op = 0; stretch < stretches; ++stretch) {
      for (; op <= cuts[stretch]; ++op)
        if (forward.tierOf(op, cuts[stretch]) == tier)
          dropped[op] = true;
      bool endsLevel =
          (stretch + 1) * kLevelsInTier / stretches > stretch * kLevelsInTier / stretches;
      if (endsLevel && dropped != levels.back())
        levels.push_back(dropped);
    }
  return levels;
}

} // namespace zerocc::planner
