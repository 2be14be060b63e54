// Uploads a batch and issues its program, then takes what the program decided.

#include "runtime/train/Feeder.h"

#include "runtime/formats/Mesh.h"

namespace zerocc::runtime {

Feeder::Feeder(const plan::Plan &plan, Device &device, const Arena &arena, int rank)
    : plan(plan), device(device), batchIndex(plan::batchIndex(plan, rank)) {
  int shard = rank % plan::sequenceRanks(plan);
  for (Slot &slot : slots) {
    slot.started = device.createEvent(true);
    slot.finished = device.createEvent(true);
    slot.before.push_back(device.prepare(0, RecordArguments{slot.started}));
    for (const plan::Input *input : plan::items(plan.inputs())) {
      std::byte *destination = arena.address(input->span());
      if (destination == nullptr)
        continue;
      size_t bytes = plan::inputBytes(plan, *input);
      std::byte *pinned = device.allocatePinned(bytes);
      if (input->kind() == plan::InputKind::Shard)
        std::fill_n(reinterpret_cast<int32_t *>(pinned), bytes / sizeof(int32_t), shard);
      else
        slot.inputs.emplace_back(input, pinned);
      slot.before.push_back(device.prepare(0, CopyArguments{pinned, destination, bytes}));
    }

    auto download = [&](const plan::Span *span, size_t bytes) {
      std::byte *pinned = device.allocatePinned(bytes);
      slot.after.push_back(device.prepare(0, CopyArguments{arena.address(span), pinned, bytes}));
      return pinned;
    };
    slot.decision = reinterpret_cast<const kernels::StepDecision *>(
        download(plan.decision(), sizeof(kernels::StepDecision)));
    if (size_t bytes = plan::byteCount(plan.scores()); bytes > 0)
      slot.scores = reinterpret_cast<const kernels::RowScores *>(download(plan.scores(), bytes));
    slot.after.push_back(device.prepare(0, RecordArguments{slot.finished}));
  }
}

void Feeder::issue(const Program &program, const Batches &batches, bool maySkip) {
  Slot &slot = slots[issued++ % slots.size()];
  slot.answers = batches.answers();
  slot.kl = batches.lossNumbers().kl;

  for (auto [input, pinned] : slot.inputs)
    batches.write(input->kind(), batchIndex, pinned, program.rowLength(), input->column());
  for (const Task &task : slot.before)
    task();
  program.issue(maySkip ? batches.mostLabels() : Program::kAllLabels);
  for (const Task &task : slot.after)
    task();
}

std::optional<Feeder::Result> Feeder::take(bool drain) {
  const Slot &slot = slots[taken % slots.size()];
  size_t pending = issued - taken;
  if (pending == 0 || (!drain && pending < slots.size() && !device.hasReached(slot.finished)))
    return std::nullopt;
  device.await(slot.finished);
  ++taken;

  Result result{*slot.decision, device.secondsBetween(slot.started, slot.finished),
                scoredAnswers(slot)};
  result.rewards = {plan.training()->objective(), result.answers, slot.kl};
  return result;
}

/// Of the ranks that split rows, the first has their scores.
std::vector<ScoredAnswer> Feeder::scoredAnswers(const Slot &slot) const {
  int64_t rows = plan::rowsInMicroBatch(*plan.training()), sharing = plan::sequenceRanks(plan);

  std::vector<ScoredAnswer> scored;
  for (int64_t at = 0; at < std::ssize(slot.answers) && slot.answers[at].sign != 0; ++at)
    scored.push_back({slot.answers[at], slot.scores[at / rows * sharing * rows + at % rows]});
  return scored;
}

} // namespace zerocc::runtime
