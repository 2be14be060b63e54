// Which forward ops to drop first. Checkpoints are found from the flow of data, not from layers.

#include "passes/planner/Timeline.h"

#include <cmath>

namespace zerocc::planner {
namespace {

/// Ops are dropped in this order, the cheapest to repeat first.
enum class Tier {
  Streaming, ///< A streaming kernel whose inputs are saved anyway.
  Other,     ///< Any other work but attention, such as a matmul.
  Attention,
};

/// The flow of activations through a program's forward ops.
class ForwardPass {
public:
  explicit ForwardPass(const Program &program)
      : program(program), saved(program.activations.size()), isRead(saved) {
    length = std::ranges::count(program.ops, false, &Op::backward);
    lastUse.resize(length);

    for (int op = 0; op < std::ssize(program.ops); ++op)
      for (int input : program.ops[op].inputs) {
        isRead[input] = true;
        if (op >= length)
          saved[input] = true;
        else
          lastUse[program.activations[input].producer] = op;
      }
  }

  /// The ops after which there is a checkpoint. With checkpoints of c bytes and s bytes saved in
  /// all, the least memory is needed if sqrt(c s) are saved between each two.
  std::vector<int> findCheckpoints() const {
    int64_t savedBytes = 0;
    for (int op = 0; op < length; ++op)
      savedBytes += bytesOf(op, saved);

    std::vector<int64_t> crossing = measureCrossings(), sorted = crossing;
    std::ranges::sort(sorted);

    // The very cheapest places lie at the two ends, outside the model's repeating part.
    int64_t cheapBytes = sorted[length / 12];
    // Each layer may leave a little behind, such as the loads of its experts.
    int64_t mostBytes = cheapBytes + cheapBytes / 16;
    double idealSpacing = std::sqrt(static_cast<double>(cheapBytes) * savedBytes);

    std::vector<int> checkpoints;
    int64_t savedSinceCheckpoint = 0;
    for (int op = 0; op < length; ++op) {
      savedSinceCheckpoint += bytesOf(op, saved);
      if (op + 1 == length ||
          (crossing[op] <= mostBytes && savedSinceCheckpoint >= idealSpacing * 2 / 3)) {
        checkpoints.push_back(op);
        savedSinceCheckpoint = 0;
      }
    }
    return checkpoints;
  }

  /// One at the last of the cheapest places before each attention, and one after the last matmul.
  /// What lies between two then runs again a tile at a time. Empty for a model without attention.
  std::vector<int> findLayerCheckpoints() const {
    std::vector<int64_t> crossing = measureCrossings();
    std::vector<int> checkpoints;
    int layerStart = 0, lastProduct = 0;
    for (int op = 0; op < length; ++op) {
      if (!program.ops[op].collective && program.ops[op].work.kind != kernels::WorkKind::Streaming)
        lastProduct = op;
      if (!program.ops[op].isAttention() || op == layerStart)
        continue;

      int64_t least = *std::min_element(&crossing[layerStart], &crossing[op]);
      int place = op - 1;
      while (crossing[place] > least + least / 64)
        --place;
      checkpoints.push_back(place);
      layerStart = op;
    }

    if (!checkpoints.empty())
      checkpoints.insert(checkpoints.end(), {lastProduct, length - 1});
    return checkpoints;
  }

  /// An op has no tier if it cannot be repeated, or if its result outlives the next checkpoint.
  std::optional<Tier> tierOf(int index, int checkpoint) const {
    const Op &op = program.ops[index];
    if (!op.repeatable || lastUse[index] > checkpoint)
      return {};
    // Tiles that are joined only for the backward pass would all have to run again at once.
    if (!op.partners.empty() && lastUse[index] == 0)
      return {};

    if (op.isAttention())
      return Tier::Attention;
    if (op.collective || !op.partners.empty())
      return Tier::Other;
    bool fromSaved = std::ranges::all_of(op.inputs, [&](int input) { return saved[input]; });
    return op.work.kind == kernels::WorkKind::Streaming && fromSaved ? Tier::Streaming
                                                                     : Tier::Other;
  }

  /// The number of forward ops, which come first in the program.
  int length;

private:
  /// A checkpoint after an op costs the bytes that cross from there to later forward ops.
  std::vector<int64_t> measureCrossings() const {
    MemoryProfile profile(length);
    // An op that is kept keeps all its results, but not its workspace, which nothing reads.
    for (int op = 0; op < length; ++op)
      profile.hold(op, lastUse[op] - 1, bytesOf(op, isRead));
    return std::move(profile).totals();
  }

  int64_t bytesOf(int op, const std::vector<bool> &counted) const {
    int64_t bytes = 0;
    for (int output : program.ops[op].outputs)
      bytes += counted[output] ? program.activations[output].bytes : 0;
    return bytes;
  }

  const Program &program;
  /// For each activation, whether the backward pass uses it, and whether any op does.
  std::vector<bool> saved, isRead;
  /// For each forward op, the last forward op that uses one of its results.
  std::vector<int> lastUse;
};

/// Keeps each op that has a partner which is kept.
std::vector<bool> withWholeTiles(const Program &program, std::vector<bool> dropped) {
  std::vector<int> kept;
  for (int op = 0; op < std::ssize(program.ops); ++op)
    if (!dropped[op] && !program.ops[op].partners.empty())
      kept.push_back(op);

  for (size_t index = 0; index < kept.size(); ++index)
    for (int partner : program.ops[kept[index]].partners)
      if (dropped[partner]) {
        dropped[partner] = false;
        kept.push_back(partner);
      }
  return dropped;
}

} // namespace

std::vector<std::vector<bool>> recomputationLevels(const Program &program, bool everyLayer) {
  constexpr int kLevelsInTier = 12;
  std::vector<bool> dropped(program.ops.size());
  std::vector<std::vector<bool>> levels{dropped};

  ForwardPass forward(program);
  if (forward.length == 0)
    return levels;

  std::vector<int> checkpoints = everyLayer ? forward.findLayerCheckpoints() : std::vector<int>();
  if (checkpoints.empty())
    checkpoints = forward.findCheckpoints();
  int intervals = std::ssize(checkpoints);

  // A tier is dropped from one interval between checkpoints after another, in up to
  // `kLevelsInTier` equal instalments.
  for (Tier tier : {Tier::Streaming, Tier::Other, Tier::Attention})
    for (int interval = 0, op = 0; interval < intervals; ++interval) {
      for (; op <= checkpoints[interval]; ++op)
        if (forward.tierOf(op, checkpoints[interval]) == tier)
          dropped[op] = true;

      bool endsLevel =
          (interval + 1) * kLevelsInTier / intervals > interval * kLevelsInTier / intervals;
      if (!endsLevel)
        continue;
      if (std::vector<bool> level = withWholeTiles(program, dropped); level != levels.back())
        levels.push_back(std::move(level));
    }
  return levels;
}

} // namespace zerocc::planner
