// How QLoRA's frozen weights lie in memory. A weight is its table's value times the scale of its
// run of 64, in float32.

#ifndef ZEROCC_KERNELS_FOURBIT_H
#define ZEROCC_KERNELS_FOURBIT_H

#include "kernels/Layout.h"

namespace zerocc::kernels {

/// A byte's high half is the earlier weight, as in bitsandbytes' files. `Scale` is `float`, or
/// under double quantisation `uint8_t`: a place in the signed table.
template <typename Scale>
struct FourBitBlock {
  uint8_t codes[kBlockElements / 2];
  Scale scales[kBlockElements / kFourBitRun];
};

static_assert(sizeof(FourBitBlock<float>) == fourBitType(Codebook::NF4, false).blockBytes() &&
              sizeof(FourBitBlock<uint8_t>) == fourBitType(Codebook::NF4, true).blockBytes());

/// What decodes the scales of a group of runs. Groups cross shards, so every rank keeps them all,
/// apart from the blocks.
struct ScaleGroup {
  float scale, offset;

  /// `value` is the signed table's. The product is rounded before the sum.
  ZEROCC_PORTABLE float decode(float value) const { return value * scale + offset; }
};

/// The weights in a group of bitsandbytes'. A tensor's last may have fewer.
constexpr int64_t kGroupElements = 256 * kFourBitRun;

/// result = the weights of `blocks`, each rounded once to `type`.
struct DecodeArguments {
  const void *blocks;       // aligned to 4 bytes
  const ScaleGroup *groups; // present if the blocks' scales are codes
  void *result;
  int64_t elements, groupElements;
  FloatType type;
  Codebook codebook;
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_FOURBIT_H
