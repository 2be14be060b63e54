// Decodes 4-bit weights. A lane turns one word of codes into eight weights, so a warp takes a
// block.

#include "kernels/Codebooks.h"
#include "kernels/cuda/Vectors.h"

#include <bit>

namespace zerocc::kernels::cuda {
namespace {

ZEROCC_DEVICE_TABLE auto kScaleValues = std::bit_cast<Floats<256>>(kSignedTable);
ZEROCC_DEVICE_TABLE auto kNf4Values = std::bit_cast<Floats<16>>(kNf4Table);
ZEROCC_DEVICE_TABLE auto kFp4Values = std::bit_cast<Floats<16>>(kFp4Table);

template <typename Scale, FloatType Type>
struct Decode {
  static constexpr int kBlocksAtOnce = 4;
  static constexpr bool kNested = sizeof(Scale) == 1;

  /// The 16 values lie in as many banks, so no lookup of a weight conflicts with another.
  struct Shared {
    float values[16], scaleValues[256];
  };

  DecodeArguments args;
  uint32_t runsOfGroup;

  /// What a lane needs for its weights of one block.
  struct Coded {
    uint32_t codes;
    Scale scale;
    Floats<2> group;
  };

  ZEROCC_DEVICE Coded load(int64_t at) const {
    const FourBitBlock<Scale> &block =
        static_cast<const FourBitBlock<Scale> *>(args.blocks)[at / kBlockElements];
    auto run = static_cast<uint32_t>(at / kFourBitRun);
    auto word = static_cast<uint32_t>(at / kWideElements);

    Coded coded = {reinterpret_cast<const uint32_t *>(block.codes)[word % kWarpThreads],
                   block.scales[run % (kBlockElements / kFourBitRun)],
                   {}};
    if constexpr (kNested)
      coded.group = reinterpret_cast<const Floats<2> *>(args.groups)[run / runsOfGroup];
    return coded;
  }

  ZEROCC_DEVICE void store(const Shared &shared, const Coded &coded, int64_t at) const {
    float scale = coded.scale;
    if constexpr (kNested)
      scale =
          ScaleGroup{coded.group.at[0], coded.group.at[1]}.decode(shared.scaleValues[coded.scale]);

    Floats<kWideElements> weights;
    ZEROCC_UNROLL
    for (int i = 0; i < kWideElements; ++i)
      weights.at[i] = shared.values[coded.codes >> 4 * (i ^ 1) & 15] * scale;

    // `storeFloats` rounds in software, which would take longer than the memory does.
    if constexpr (Type != FloatType::F32) {
      void *out = elementAt(args.result, Type, at);
      if (isWholeVector<kWideElements>(out, Type, args.elements - at)) {
        Vector<uint32_t, kWideElements / 2> pairs;
        ZEROCC_UNROLL
        for (int i = 0; i < kWideElements / 2; ++i)
          pairs.at[i] = roundPair(Type, weights.at[2 * i], weights.at[2 * i + 1]);
        *static_cast<decltype(pairs) *>(out) = pairs;
        return;
      }
    }
    storeFloats(args.result, Type, at, args.elements - at, weights);
  }

  ZEROCC_DEVICE void run() const {
    Shared &shared = sharedAs<Shared>();
    if (threadIndex() < 16)
      shared.values[threadIndex()] =
          (args.codebook == Codebook::NF4 ? kNf4Values : kFp4Values).at[threadIndex()];
    if constexpr (kNested)
      shared.scaleValues[threadIndex()] = kScaleValues.at[threadIndex()];
    syncBlock();

    constexpr int64_t kSpan = kBlocksAtOnce * kBlockElements;
    for (int64_t first = gridWarp() * kSpan + laneIndex() * kWideElements; first < args.elements;
         first += gridWarps() * kSpan) {
      // Loading the last weight again keeps branches from between the loads.
      Coded coded[kBlocksAtOnce];
      ZEROCC_UNROLL
      for (int i = 0; i < kBlocksAtOnce; ++i)
        coded[i] = load(lesserOf(first + i * kBlockElements, args.elements - 1));

      ZEROCC_UNROLL
      for (int i = 0; i < kBlocksAtOnce; ++i)
        store(shared, coded[i], first + i * kBlockElements);
    }
  }
};

template <FloatType Type>
KernelLaunch launchAs(const DecodeArguments &args) {
  auto runs =
      static_cast<uint32_t>(std::min<int64_t>(args.groupElements / kFourBitRun, UINT32_MAX));
  int64_t blocks =
      streamingBlocks(args.elements, Decode<float, Type>::kBlocksAtOnce * kWideElements);
  return args.groups ? launchOf(Decode<uint8_t, Type>{args, runs}, blocks)
                     : launchOf(Decode<float, Type>{args, runs}, blocks);
}

} // namespace

Launches launchesFor(const DecodeArguments &args) {
  if (args.type == FloatType::F32)
    return {launchAs<FloatType::F32>(args)};
  return {args.type == FloatType::BF16 ? launchAs<FloatType::BF16>(args)
                                       : launchAs<FloatType::F16>(args)};
}

} // namespace zerocc::kernels::cuda
