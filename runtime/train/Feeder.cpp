// Uploads a batch and issues its program, then takes what the program decided.

#include "runtime/train/Feeder.h"

#include "runtime/formats/Mesh.h"

namespace zerocc::runtime {

Feeder::Feeder(const plan::Plan &plan, Device &device, const Arena &arena, int rank)
    : device(device), batchIndex(plan::batchIndex(plan, rank)) {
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
    constexpr size_t kBytes = sizeof(kernels::StepDecision);
    std::byte *pinned = device.allocatePinned(kBytes);
    slot.decision = reinterpret_cast<const kernels::StepDecision *>(pinned);
    slot.after = {device.prepare(0, CopyArguments{arena.address(plan.decision()), pinned, kBytes}),
                  device.prepare(0, RecordArguments{slot.finished})};
  }
}

void Feeder::issue(const Program &program, const Batches &batches, bool maySkip) {
  const Slot &slot = slots[issued++ % slots.size()];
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
  return Result{*slot.decision, device.secondsBetween(slot.started, slot.finished)};
}

} // namespace zerocc::runtime
