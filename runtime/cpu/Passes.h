// The collectives between the ranks of one host, as passes over their outboxes.

#ifndef ZEROCC_RUNTIME_CPU_PASSES_H
#define ZEROCC_RUNTIME_CPU_PASSES_H

#include "kernels/Float16.h"
#include "kernels/cpu/Kernels.h"
#include "runtime/Communicator.h"
#include "runtime/cpu/Staging.h"

#include <cstring>

namespace zerocc::runtime::cpu {

constexpr size_t kCacheLine = 64;
/// Partial sums of this many elements stay in the first-level cache.
constexpr size_t kSumElements = 2048;

inline size_t divideUp(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }

inline void copyUnlessInPlace(void *destination, const void *source, size_t bytes) {
  if (destination != source && bytes > 0)
    std::memcpy(destination, source, bytes);
}

/// A collective on `bytes` of each piece, where pieces start `stride` bytes apart. An all-reduce
/// has one piece.
struct Pieces {
  plan::CollectiveKind kind;
  plan::DType type;
  const std::byte *source;
  std::byte *destination;
  size_t bytes, stride;
  plan::Group group;
  plan::Total total = plan::Total::None;
};

/// total (+)= ((term(0) + term(1)) + ...), all in float32, in one pass over the total.
template <typename Term>
void sumIntoTotal(float *total, bool adds, size_t elements, kernels::FloatType stored, size_t terms,
                  Term term) {
  constexpr auto kF32 = kernels::FloatType::F32;
  using kernels::cpu::runOnThisThread;
  alignas(kCacheLine) float partial[kSumElements];

  for (size_t start = 0; start < elements; start += kSumElements) {
    auto count = static_cast<int64_t>(std::min(kSumElements, elements - start));
    size_t offset = start * kernels::byteWidth(stored);
    float *sums = adds ? partial : total + start;

    runOnThisThread({term(1) + offset, term(0) + offset, sums, 1, count, stored, stored, kF32});
    for (size_t index = 2; index < terms; ++index)
      runOnThisThread({term(index) + offset, sums, sums, 1, count, stored, kF32, kF32});
    if (adds)
      runOnThisThread({partial, total + start, total + start, 1, count, kF32, kF32, kF32});
  }
}

/// The destination of `bytes` at `offset` in a piece becomes ((term(0) + term(1)) + ...), for two
/// or more terms. It may be the term at `own`.
template <typename Term>
void sumInOrder(const Pieces &pieces, size_t offset, size_t bytes, size_t terms, size_t own,
                Term term) {
  size_t width = plan::byteWidth(pieces.type), elements = bytes / width;
  if (pieces.total != plan::Total::None)
    return sumIntoTotal(reinterpret_cast<float *>(pieces.destination) + offset / width,
                        pieces.total == plan::Total::Add, elements, plan::floatType(pieces.type),
                        terms, term);

  std::byte *out = pieces.destination + offset;
  if (pieces.type == plan::DType::I64) {
    for (size_t element = 0; element < elements; ++element) {
      uint64_t sum = 0;
      for (size_t index = 0; index < terms; ++index)
        sum += reinterpret_cast<const uint64_t *>(term(index))[element];
      reinterpret_cast<uint64_t *>(out)[element] = sum;
    }
    return;
  }

  // The kernel lets `out` be the addend. Adding commutes, so a term may always take that place.
  constexpr auto kF32 = kernels::FloatType::F32;
  kernels::FloatType stored = plan::floatType(pieces.type);
  using kernels::cpu::runOnThisThread;
  if (terms == 2)
    return runOnThisThread(
        {term(1 - own), term(own), out, 1, static_cast<int64_t>(elements), stored, stored, stored});
  alignas(kCacheLine) float partial[kSumElements];
  for (size_t start = 0; start < elements; start += kSumElements) {
    auto count = static_cast<int64_t>(std::min(kSumElements, elements - start));
    size_t at = start * width, last = terms - 1;
    runOnThisThread({term(1) + at, term(0) + at, partial, 1, count, stored, stored, kF32});
    for (size_t index = 2; index < last; ++index)
      runOnThisThread({term(index) + at, partial, partial, 1, count, stored, kF32, kF32});
    runOnThisThread({partial, term(last) + at, out + at, 1, count, kF32, stored, stored});
  }
}

/// A collective over two or more ranks. Each round moves one chunk of every piece.
///
/// When all members want the same bytes, a slot holds one chunk. When each wants its own piece, a
/// slot has a lane for every other member; a rank's own piece is never staged.
class CollectivePass final : public Pass {
public:
  using CollectiveKind = plan::CollectiveKind;

  CollectivePass(const Pieces &pieces, int rank)
      : pieces(pieces), kind(pieces.kind), source(pieces.source), destination(pieces.destination),
        members(pieces.group.size()), own(plan::indexInGroup(pieces.group, rank)),
        pieceBytes(pieces.bytes), stride(pieces.stride),
        scatters(kind == CollectiveKind::ReduceScatter || kind == CollectiveKind::AllToAll),
        chunkBytes(kSlotBytes / (scatters ? members - 1 : 1) / kCacheLine * kCacheLine) {}

  size_t rounds() const override { return divideUp(pieceBytes, chunkBytes); }

  void write(size_t round, std::byte *slot) const override {
    auto [offset, bytes] = chunk(round);
    for (size_t member = 0; scatters && member < members; ++member)
      if (member != own)
        std::memcpy(slot + lane(own, member), source + member * stride + offset, bytes);
    if (!scatters)
      std::memcpy(slot, source + offset, bytes);
    // Copying this rank's own piece now finds it in the cache.
    if (kind == CollectiveKind::AllGather)
      copyUnlessInPlace(destination + own * stride + offset, source + offset, bytes);
  }

  void read(size_t round, std::span<const std::byte *const> slots) const override {
    auto [offset, bytes] = chunk(round);
    auto from = [&](size_t member) {
      return member == own ? source + (scatters ? own * stride : 0) + offset
                           : slots[member] + lane(member, own);
    };
    if (kind == CollectiveKind::ReduceScatter || kind == CollectiveKind::AllReduce)
      return sumInOrder(pieces, offset, bytes, members, own, from);
    for (size_t member = 0; member < members; ++member)
      if (scatters || member != own)
        std::memcpy(destination + member * stride + offset, from(member), bytes);
  }

private:
  std::pair<size_t, size_t> chunk(size_t round) const {
    return {round * chunkBytes, std::min(chunkBytes, pieceBytes - round * chunkBytes)};
  }

  size_t lane(size_t sender, size_t receiver) const {
    return scatters ? (receiver - (receiver > sender)) * chunkBytes : 0;
  }

  Pieces pieces;
  CollectiveKind kind;
  const std::byte *source;
  std::byte *destination;
  size_t members, own, pieceBytes, stride;
  bool scatters;
  size_t chunkBytes;
};

/// Each rank sends its transfers end to end, and each receiver picks out its own.
class ExchangePass final : public Pass {
public:
  ExchangePass(const ExchangeArguments &exchange, int worldSize, int rank) {
    std::vector<size_t> sent(worldSize);
    for (const TransferArguments &transfer : exchange.transfers) {
      if (transfer.sender == transfer.receiver) {
        if (transfer.sender == rank)
          local.push_back(transfer);
        continue;
      }
      if (transfer.sender == rank || transfer.receiver == rank)
        (transfer.sender == rank ? outgoing : incoming)
            .push_back({transfer, sent[transfer.sender]});
      sent[transfer.sender] += transfer.bytes;
    }
    roundCount = divideUp(std::ranges::max(sent), kSlotBytes);
  }

  size_t rounds() const override { return roundCount; }

  void write(size_t round, std::byte *slot) const override {
    for (const Queued &queued : outgoing)
      if (Part part = queued.partIn(round); part.bytes > 0)
        std::memcpy(slot + part.inSlot,
                    static_cast<const std::byte *>(queued.transfer.source) + part.inTransfer,
                    part.bytes);
  }

  void read(size_t round, std::span<const std::byte *const> slots) const override {
    for (const Queued &queued : incoming)
      if (Part part = queued.partIn(round); part.bytes > 0)
        std::memcpy(static_cast<std::byte *>(queued.transfer.destination) + part.inTransfer,
                    slots[queued.transfer.sender] + part.inSlot, part.bytes);
  }

  void copyLocal() const {
    for (const TransferArguments &transfer : local)
      copyUnlessInPlace(transfer.destination, transfer.source, transfer.bytes);
  }

private:
  struct Part {
    size_t inSlot, inTransfer, bytes;
  };

  struct Queued {
    TransferArguments transfer;
    size_t start; // among all that its sender sends

    Part partIn(size_t round) const {
      size_t slotStart = round * kSlotBytes, begin = std::max(start, slotStart);
      size_t end = std::min(start + transfer.bytes, slotStart + kSlotBytes);
      return {begin - slotStart, begin - start, end > begin ? end - begin : 0};
    }
  };

  std::vector<TransferArguments> local;
  std::vector<Queued> outgoing, incoming;
  size_t roundCount;
};

} // namespace zerocc::runtime::cpu

#endif // ZEROCC_RUNTIME_CPU_PASSES_H
