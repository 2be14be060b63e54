// Sums of floats and of quantised blocks.

#ifndef ZEROCC_KERNELS_CPU_VECTOR_SUMS_H
#define ZEROCC_KERNELS_CPU_VECTOR_SUMS_H

#include "kernels/Quantize.h"
#include "kernels/cpu/vector/Vector.h"

#include <type_traits>

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::ZEROCC_ISA {

/// Calls `body` with the type as a constant, so that its loops test no types.
template <typename Body>
ZEROCC_INLINE void withConstant(FloatType type, const Body &body) {
  if (type == FloatType::F32)
    body(std::integral_constant<FloatType, FloatType::F32>());
  else if (type == FloatType::BF16)
    body(std::integral_constant<FloatType, FloatType::BF16>());
  else
    body(std::integral_constant<FloatType, FloatType::F16>());
}

/// The team of Quantize.h. The compiler vectorises the loops there.
struct VectorThread : OneThread {
  template <bool Add>
  static void load(float *values, const void *block, FloatType blockType) {
    withConstant(blockType, [=](auto type) {
      for (int64_t index = 0; index < kBlockElements; index += kLanes) {
        Floats term = loadAs(block, type, index);
        ZEROCC_ISA::store(values + index, Add ? ZEROCC_ISA::load(values + index) + term : term);
      }
    });
  }

  static void store(const float *values, void *block, FloatType blockType) {
    withConstant(blockType, [=](auto type) {
      for (int64_t index = 0; index < kBlockElements; index += kLanes)
        storeAs(block, type, index, ZEROCC_ISA::load(values + index));
    });
  }
};

/// The processor does not foresee several slow streams of small blocks.
ZEROCC_INLINE void prefetchBlock(const void *blocks, int64_t bytes, int64_t block) {
  constexpr int64_t kBlocksAhead = 8, kLineBytes = 64;
  for (int64_t byte = 0; byte < bytes; byte += kLineBytes)
    __builtin_prefetch(static_cast<const char *>(blocks) + (block + kBlocksAhead) * bytes + byte);
}

inline void sumQuantized(SumArguments args, int64_t begin, int64_t end) {
  int64_t quantizedPieces = args.pieceType.isQuantized() ? args.pieceCount : 0;
  int64_t blockBytes = args.pieceType.blockBytes();
  for (int64_t block = begin / kBlockElements; block < end / kBlockElements; ++block) {
    for (int64_t piece = 0; piece < quantizedPieces; ++piece)
      prefetchBlock(args.pieces, blockBytes, piece * (args.elements / kBlockElements) + block);
    sumQuantizedBlocks<VectorThread>(args, block);
  }
}

ZEROCC_INLINE void sumVector(const SumArguments &args, int64_t index, int64_t count) {
  // Adding to minus zero changes nothing, not even the sign of a zero.
  Floats total = args.addend ? loadAs(args.addend, args.addendType, index, count) : -0.0F;
#pragma nounroll
  for (int64_t piece = 0; piece < args.pieceCount; ++piece)
    total += loadAs(args.pieces, args.pieceType.asFloat(), piece * args.elements + index, count);
  storeAs(args.out, args.outType.asFloat(), index, total, count);
}

template <FloatType Piece, FloatType Addend, FloatType Out>
void sumWholeVectors(const SumArguments &given, int64_t begin, int64_t end) {
  SumArguments args = {given.pieces,   given.addend, given.out, given.pieceCount,
                       given.elements, Piece,        Addend,    Out};
  if (args.pieceCount == 1) { // the same loop, but with no loop in it
    for (int64_t index = begin; index < end; index += kLanes)
      sumVector(args, index, kLanes);
    return;
  }
  for (int64_t index = begin; index < end; index += kLanes)
    sumVector(args, index, kLanes);
}

inline void sum(const SumArguments &args, int64_t begin, int64_t end) {
  if (isQuantized(args))
    return sumQuantized(args, begin, end);
  int64_t rest = (end - begin) % kLanes;
  withConstant(args.pieceType.asFloat(), [&](auto piece) {
    withConstant(args.addendType, [&](auto addend) {
      withConstant(args.outType.asFloat(), [&](auto out) {
        sumWholeVectors<piece.value, addend.value, out.value>(args, begin, end - rest);
      });
    });
  });
  if (rest > 0)
    sumVector(args, end - rest, rest);
}

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
ZEROCC_END_VECTOR_CODE

#endif // ZEROCC_KERNELS_CPU_VECTOR_SUMS_H
