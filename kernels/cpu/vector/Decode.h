// Decodes 4-bit weights, a run of 64 at a time.

#ifndef ZEROCC_KERNELS_CPU_VECTOR_DECODE_H
#define ZEROCC_KERNELS_CPU_VECTOR_DECODE_H

#include "kernels/Codebooks.h"
#include "kernels/FourBit.h"
#include "kernels/cpu/vector/Bytes.h"

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::ZEROCC_ISA {

/// The two weights of each byte.
using PairTable = std::array<std::array<float, 2>, 256>;

constexpr PairTable pairsOf(const std::array<float, 16> &table) {
  PairTable pairs = {};
  for (int byte = 0; byte < 256; ++byte)
    pairs[byte] = {table[byte / 16], table[byte % 16]};
  return pairs;
}

constexpr PairTable kNf4Pairs = pairsOf(kNf4Table), kFp4Pairs = pairsOf(kFp4Table);

ZEROCC_INLINE void decodeToFloats(const uint8_t *codes, Codebook codebook, float scale,
                                  float *out) {
  using Pair = float __attribute__((ext_vector_type(2)));
  const PairTable &pairs = codebook == Codebook::NF4 ? kNf4Pairs : kFp4Pairs;

  for (int64_t byte = 0; byte < kFourBitRun / 2; byte += 2) {
    auto first = __builtin_bit_cast(Pair, pairs[codes[byte]]);
    auto second = __builtin_bit_cast(Pair, pairs[codes[byte + 1]]);
    auto weights = __builtin_shufflevector(first, second, 0, 1, 2, 3) * scale;
    __builtin_memcpy(out + 2 * byte, &weights, sizeof weights);
  }
}

/// A run has only 16 different weights, so those are rounded and then looked up.
ZEROCC_INLINE void decodeToHalves(const uint8_t *codes, Codebook codebook, float scale,
                                  FloatType type, uint16_t *out) {
  uint16_t weights[16];
  for (int64_t code = 0; code < 16; code += kLanes)
    storeAs(weights, type, code, load(fourBitTable(codebook).data() + code) * scale);

  if constexpr (!kLooksUpBytes) {
    for (int64_t byte = 0; byte < kFourBitRun / 2; ++byte) {
      out[2 * byte] = weights[codes[byte] / 16];
      out[2 * byte + 1] = weights[codes[byte] % 16];
    }
    return;
  }

  using Halves = uint16_t __attribute__((ext_vector_type(16)));
  auto halves = __builtin_bit_cast(Halves, weights);
  Bytes low = __builtin_convertvector(halves, Bytes),
        high = __builtin_convertvector(halves >> 8, Bytes);

  for (int64_t byte = 0; byte < kFourBitRun / 2; byte += 16) {
    Bytes packed = loadBytes(codes + byte);
    for (Bytes places : interleave(packed >> 4, packed & 15)) {
      for (Bytes eight : interleave(lookUp(low, places), lookUp(high, places))) {
        storeBytes(out, eight);
        out += 8;
      }
    }
  }
}

template <typename Scale>
void decodeRuns(DecodeArguments args, int64_t begin, int64_t end) {
  const auto *blocks = static_cast<const FourBitBlock<Scale> *>(args.blocks);
  int64_t group = begin / args.groupElements;

  for (int64_t at = begin; at < end; at += kFourBitRun) {
    const FourBitBlock<Scale> &block = blocks[at / kBlockElements];
    int64_t run = at % kBlockElements / kFourBitRun;
    float scale = block.scales[run];
    if constexpr (std::is_same_v<Scale, uint8_t>) {
      group += at == (group + 1) * args.groupElements ? 1 : 0;
      scale = args.groups[group].decode(kSignedTable[block.scales[run]]);
    }

    const uint8_t *codes = block.codes + run * kFourBitRun / 2;
    void *out = elementAt(args.result, args.type, at);
    float floats[kFourBitRun];
    uint16_t halves[kFourBitRun];
    bool isWhole = at + kFourBitRun <= end, isWide = args.type == FloatType::F32;
    if (isWide)
      decodeToFloats(codes, args.codebook, scale, isWhole ? static_cast<float *>(out) : floats);
    else
      decodeToHalves(codes, args.codebook, scale, args.type,
                     isWhole ? static_cast<uint16_t *>(out) : halves);

    if (!isWhole)
      memcpy(out, isWide ? static_cast<void *>(floats) : halves, (end - at) * byteWidth(args.type));
  }
}

inline void decode(const DecodeArguments &args, int64_t begin, int64_t end) {
  if (args.groups)
    decodeRuns<uint8_t>(args, begin, end);
  else
    decodeRuns<float>(args, begin, end);
}

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
ZEROCC_END_VECTOR_CODE

#endif // ZEROCC_KERNELS_CPU_VECTOR_DECODE_H
