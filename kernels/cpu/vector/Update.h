// The optimizer's pass over a shard. The compiler vectorises the shared `updateElement`.

#ifndef ZEROCC_KERNELS_CPU_VECTOR_UPDATE_H
#define ZEROCC_KERNELS_CPU_VECTOR_UPDATE_H

#include "kernels/Optimizers.h"
#include "kernels/cpu/vector/Moments.h"
#include "kernels/cpu/vector/Streams.h"

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::ZEROCC_ISA {

/// Elements that are widened, updated and rounded together. A short run keeps all the streams of
/// memory moving at once.
constexpr int64_t kUpdateRun = 64;
static_assert(kBlockElements % kUpdateRun == 0);

/// Replaces the gradients in `values` with what goes to `copy`.
template <Algorithm Kind, int Moments>
ZEROCC_INLINE void updateRun(const UpdateCoefficients &coefficients, int64_t offset,
                             float *__restrict values, float *__restrict masters,
                             float *__restrict firsts, float *__restrict seconds) {
  constexpr bool kHasMaster = Kind != Algorithm::MuonMomentum;
#pragma clang loop vectorize_width(kLanes) interleave_count(1)
  for (int64_t i = 0; i < kUpdateRun; ++i) {
    float master = kHasMaster ? masters[offset + i] : 0;
    float first = Moments > 0 ? firsts[offset + i] : 0;
    float second = Moments > 1 ? seconds[offset + i] : 0;
    [[clang::always_inline]] values[i] =
        updateElement(Kind, coefficients, values[i], master, first, second);
    if constexpr (kHasMaster)
      masters[offset + i] = master;
    if constexpr (Moments > 0)
      firsts[offset + i] = first;
    if constexpr (Moments > 1)
      seconds[offset + i] = second;
  }
}

template <Algorithm Kind, int Moments>
void updateBlocks(UpdateArguments args, int64_t begin, int64_t end) {
  UpdateCoefficients byGroup[kParameterGroups];
  for (int group = 0; group < kParameterGroups; ++group)
    byGroup[group] = updateCoefficients(args, group);

  for (int64_t block = begin; block < end; block += kBlockElements) {
    UpdateCoefficients coefficients = byGroup[parameterGroup(args, args.firstElement + block)];
    for (int64_t offset = block; offset < block + kBlockElements; offset += kUpdateRun) {
      alignas(Floats) float values[kUpdateRun];
      convert(elementAt(args.gradient, args.gradientType, offset), args.gradientType, values,
              FloatType::F32, kUpdateRun);
      updateRun<Kind, Moments>(coefficients, offset, values, args.master,
                               static_cast<float *>(args.firstMoment),
                               static_cast<float *>(args.secondMoment));
      if (args.copy)
        convert(values, FloatType::F32, elementAt(args.copy, args.copyType, offset), args.copyType,
                kUpdateRun);
    }
  }
}

inline void updateQuantizedBlocks(UpdateArguments args, int64_t begin, int64_t end) {
  UpdateCoefficients byGroup[kParameterGroups];
  for (int group = 0; group < kParameterGroups; ++group)
    byGroup[group] = updateCoefficients(args, group);

  for (int64_t block = begin; block < end; block += kBlockElements) {
    UpdateCoefficients coefficients = byGroup[parameterGroup(args, args.firstElement + block)];
    MomentBlock &first = static_cast<MomentBlock *>(args.firstMoment)[block / kBlockElements];
    MomentBlock &second = static_cast<MomentBlock *>(args.secondMoment)[block / kBlockElements];
    alignas(Floats) float firsts[kBlockElements], seconds[kBlockElements];
    decodeMoments<true>(first, firsts);
    decodeMoments<false>(second, seconds);

    for (int64_t offset = 0; offset < kBlockElements; offset += kUpdateRun) {
      alignas(Floats) float values[kUpdateRun];
      convert(elementAt(args.gradient, args.gradientType, block + offset), args.gradientType,
              values, FloatType::F32, kUpdateRun);
      updateRun<Algorithm::AdamW, 2>(coefficients, offset, values, args.master + block, firsts,
                                     seconds);
      if (args.copy)
        convert(values, FloatType::F32, elementAt(args.copy, args.copyType, block + offset),
                args.copyType, kUpdateRun);
    }

    encodeMoments<true>(firsts, first);
    encodeMoments<false>(seconds, second);
  }
}

inline void copyUnchanged(const UpdateArguments &args, int64_t begin, int64_t end) {
  if (!args.copy)
    return;
  for (int64_t index = begin; index < end; index += kLanes)
    storeAs(args.copy, args.copyType, index, args.master ? load(args.master + index) : 0);
}

inline void update(const UpdateArguments &args, int64_t begin, int64_t end) {
  if (args.decision->skipped)
    return copyUnchanged(args, begin, end);
  switch (args.algorithm) {
  case Algorithm::AdamW:
    return args.quantizedMoments ? updateQuantizedBlocks(args, begin, end)
                                 : updateBlocks<Algorithm::AdamW, 2>(args, begin, end);
  case Algorithm::Adam:
    return updateBlocks<Algorithm::Adam, 2>(args, begin, end);
  case Algorithm::Lion:
    return updateBlocks<Algorithm::Lion, 1>(args, begin, end);
  case Algorithm::Sgd:
    return args.firstMoment ? updateBlocks<Algorithm::Sgd, 1>(args, begin, end)
                            : updateBlocks<Algorithm::Sgd, 0>(args, begin, end);
  case Algorithm::Adagrad:
    return updateBlocks<Algorithm::Adagrad, 1>(args, begin, end);
  case Algorithm::MuonMomentum:
    return updateBlocks<Algorithm::MuonMomentum, 1>(args, begin, end);
  case Algorithm::MuonApply:
    return updateBlocks<Algorithm::MuonApply, 0>(args, begin, end);
  }
}

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
ZEROCC_END_VECTOR_CODE

#endif // ZEROCC_KERNELS_CPU_VECTOR_UPDATE_H
