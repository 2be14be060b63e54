// Sums that read or write quantised blocks; docs/internals/kernels.md describes the format.
//
// A team of threads works on one block: one thread on the CPU, a warp on the GPU. Thread t of T
// holds elements t, t + T, ... in float32. A team provides
//   kThreads, thread()
//   largest(bits)                   the largest of its threads' values
//   load<Add>(values, block, type)  reads or adds a thread's elements of a block of floats
//   store(values, block, type)      writes them

#ifndef ZEROCC_KERNELS_QUANTIZE_H
#define ZEROCC_KERNELS_QUANTIZE_H

#include "kernels/Float16.h"
#include "kernels/Step.h"

#include <cfloat>

// Inlining gives the loops the caller's instruction set; unrolling keeps a GPU's arrays in
// registers.
#ifdef __CUDACC__
#define ZEROCC_TEAM_CODE __device__ __forceinline__
#define ZEROCC_TEAM_LOOP _Pragma("unroll")
#else
#define ZEROCC_TEAM_CODE [[gnu::always_inline]] inline
#define ZEROCC_TEAM_LOOP
#endif

namespace zerocc::kernels {

constexpr int kFeedbackBits = 8;

/// The gap between the integers of a block whose largest magnitude has these bits. Its reciprocal
/// and its multiples up to `levels` are finite, unless the block is not: then it is NaN.
ZEROCC_PORTABLE float quantizationScale(uint32_t largestBits, float levels) {
  if (largestBits >= kInfinityBits)
    return bitCast<float>(kMagnitudeMask);
  float scale = bitCast<float>(largestBits) / levels;
  if (scale * levels > FLT_MAX)
    return bitCast<float>(bitCast<uint32_t>(scale) - 1);
  return scale < FLT_MIN ? FLT_MIN : scale;
}

/// Field f of word w is element w + f * kWords, so that neither a vector nor a warp has to move
/// values between lanes.
template <int Bits>
struct QuantizedBlock {
  static constexpr int kFields = 32 / Bits, kWords = kBlockElements / kFields;
  static constexpr float kLevels = (1 << (Bits - 1)) - 1;

  uint32_t words[kWords];
  float scale;
};

static_assert(sizeof(QuantizedBlock<8>) == kQ8.blockBytes() &&
              sizeof(QuantizedBlock<4>) == kQ4.blockBytes());

/// Enough of a team to quantise and dequantise on the host.
struct OneThread {
  static constexpr int kThreads = 1;
  static int thread() { return 0; }
  static uint32_t largest(uint32_t bits) { return bits; }
};

/// One thread's elements of a block.
template <typename Team>
struct BlockShare {
  static constexpr int kCount = kBlockElements / Team::kThreads;

  alignas(64) float values[kCount];

  ZEROCC_TEAM_CODE void clear() {
    ZEROCC_TEAM_LOOP
    for (int index = 0; index < kCount; ++index)
      values[index] = 0;
  }

  /// Replaces the values, or with `Add` adds to them.
  template <bool Add, int Bits>
  ZEROCC_TEAM_CODE void dequantize(const QuantizedBlock<Bits> &block, float scale) {
    constexpr int kFields = QuantizedBlock<Bits>::kFields, kWords = kCount / kFields;
    ZEROCC_TEAM_LOOP
    for (int own = 0; own < kWords; ++own) {
      uint32_t word = block.words[Team::thread() + own * Team::kThreads];
      ZEROCC_TEAM_LOOP
      for (int field = 0; field < kFields; ++field) {
        int32_t level = static_cast<int32_t>(word << (32 - Bits - field * Bits)) >> (32 - Bits);
        float &value = values[own + field * kWords], term = static_cast<float>(level) * scale;
        value = Add ? value + term : term;
      }
    }
  }

  /// Returns the scale, which only the first thread writes.
  template <int Bits>
  ZEROCC_TEAM_CODE float quantize(QuantizedBlock<Bits> &block) const {
    constexpr int kFields = QuantizedBlock<Bits>::kFields, kWords = kCount / kFields;
    // As integers, infinity and NaN are the largest magnitudes.
    uint32_t largest = 0;
    ZEROCC_TEAM_LOOP
    for (int index = 0; index < kCount; ++index) {
      uint32_t magnitude = bitCast<uint32_t>(values[index]) & kMagnitudeMask;
      largest = magnitude > largest ? magnitude : largest;
    }
    largest = Team::largest(largest);
    float scale = quantizationScale(largest, QuantizedBlock<Bits>::kLevels), inverse = 1 / scale;
    uint32_t kept = largest < kInfinityBits ? ~0U : 0;

    ZEROCC_TEAM_LOOP
    for (int own = 0; own < kWords; ++own) {
      uint32_t word = 0;
      ZEROCC_TEAM_LOOP
      for (int field = 0; field < kFields; ++field) {
        float steps = values[own + field * kWords] * inverse;
        // The addition rounds to the nearest integer, ties to even, and leaves it in the low bits.
        auto level = bitCast<uint32_t>(steps + 0x1.8p23F);
        word |= (level & ((1U << Bits) - 1)) << (field * Bits);
      }
      block.words[Team::thread() + own * Team::kThreads] = word & kept;
    }
    if (Team::thread() == 0)
      block.scale = scale;
    return scale;
  }
};

/// Consecutive blocks. No branch lies between their loads, so a GPU has them all in flight at once.
template <typename Team, int Count>
struct BlockRun {
  BlockShare<Team> shares[Count];

  /// Takes blocks `first` onwards. One beyond `last` repeats that.
  template <bool Add>
  ZEROCC_TEAM_CODE void take(const void *data, StoredType type, int64_t first, int64_t last) {
    if (type.element == ElementType::I8)
      takeQuantized<Add>(static_cast<const QuantizedBlock<8> *>(data), first, last);
    else if (type.element == ElementType::I4)
      takeQuantized<Add>(static_cast<const QuantizedBlock<4> *>(data), first, last);
    else if (type.element == ElementType::F32)
      takeFloats<Add, FloatType::F32>(data, first, last);
    else if (type.element == ElementType::BF16)
      takeFloats<Add, FloatType::BF16>(data, first, last);
    else
      takeFloats<Add, FloatType::F16>(data, first, last);
  }

private:
  template <bool Add, int Bits>
  ZEROCC_TEAM_CODE void takeQuantized(const QuantizedBlock<Bits> *blocks, int64_t first,
                                      int64_t last) {
    ZEROCC_TEAM_LOOP
    for (int i = 0; i < Count; ++i) {
      const QuantizedBlock<Bits> &block = blocks[first + i < last ? first + i : last];
      shares[i].template dequantize<Add>(block, block.scale);
    }
  }

  template <bool Add, FloatType Type>
  ZEROCC_TEAM_CODE void takeFloats(const void *data, int64_t first, int64_t last) {
    ZEROCC_TEAM_LOOP
    for (int i = 0; i < Count; ++i) {
      int64_t block = first + i < last ? first + i : last;
      Team::template load<Add>(shares[i].values, elementAt(data, Type, block * kBlockElements),
                               Type);
    }
  }
};

ZEROCC_PORTABLE bool startsFromZero(const ErrorFeedback &feedback) {
  if (!feedback.first)
    return false;
  const StepState &state = *feedback.state;
  return state.lastOverflow == state.attempts - 1 ||
         (feedback.period > 0 ? state.updates % feedback.period : state.updates) == 0;
}

/// Where a block of the sum goes in the output.
ZEROCC_PORTABLE int64_t reorderedBlock(const SumArguments &args, int64_t block) {
  if (args.rows == 1 || args.columns == 1)
    return block;
  int64_t partBlocks = args.elements / kBlockElements / (args.rows * args.columns);
  int64_t part = block / partBlocks;
  return (part % args.columns * args.rows + part / args.columns) * partBlocks + block % partBlocks;
}

template <int Bits, typename Team>
ZEROCC_TEAM_CODE void quantizeSum(const SumArguments &args, int64_t block, BlockShare<Team> &sum) {
  auto &out = static_cast<QuantizedBlock<Bits> *>(args.out)[reorderedBlock(args, block)];
  if (!args.feedback.error) {
    sum.quantize(out);
    return;
  }

  auto &stored = static_cast<QuantizedBlock<kFeedbackBits> *>(args.feedback.error)[block];
  BlockShare<Team> error;
  if (startsFromZero(args.feedback))
    error.clear();
  else
    error.template dequantize<false>(stored, stored.scale);
  ZEROCC_TEAM_LOOP
  for (int index = 0; index < sum.kCount; ++index)
    sum.values[index] += error.values[index];

  float scale = sum.quantize(out), beta = args.feedback.beta;
  if (scale <= FLT_MAX) {
    sum.template dequantize<true>(out, -scale);
    ZEROCC_TEAM_LOOP
    for (int index = 0; index < sum.kCount; ++index)
      error.values[index] = beta * error.values[index] + (1 - beta) * sum.values[index];
  } else {
    error.clear();
  }
  error.quantize(stored);
}

ZEROCC_PORTABLE bool isQuantized(const SumArguments &args) {
  return args.pieceType.isQuantized() || args.outType.isQuantized();
}

/// Up to `Count` blocks, from `first`, of a sum that `isQuantized`.
template <typename Team, int Count = 1>
ZEROCC_TEAM_CODE void sumQuantizedBlocks(const SumArguments &args, int64_t first) {
  int64_t blocks = args.elements / kBlockElements;
  BlockRun<Team, Count> sums;
  if (args.addend)
    sums.template take<false>(args.addend, args.addendType, first, blocks - 1);
  else
    sums.template take<false>(args.pieces, args.pieceType, first, blocks - 1);
  for (int64_t piece = args.addend ? 0 : 1; piece < args.pieceCount; ++piece)
    sums.template take<true>(args.pieces, args.pieceType, piece * blocks + first,
                             (piece + 1) * blocks - 1);

  ZEROCC_TEAM_LOOP
  for (int i = 0; i < Count; ++i) {
    int64_t block = first + i;
    if (block >= blocks)
      return;
    if (args.outType.element == ElementType::I8)
      quantizeSum<8>(args, block, sums.shares[i]);
    else if (args.outType.element == ElementType::I4)
      quantizeSum<4>(args, block, sums.shares[i]);
    else
      Team::store(sums.shares[i].values,
                  elementAt(args.out, args.outType.asFloat(), block * kBlockElements),
                  args.outType.asFloat());
  }
}

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_QUANTIZE_H
