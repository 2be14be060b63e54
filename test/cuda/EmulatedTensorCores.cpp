// ldmatrix and mma.m16n8k16, by the layouts that the PTX ISA gives for their fragments.

#include "kernels/cuda/Simt.h"
#include "test/cuda/Emulator.h"

#include <cstring>

namespace zerocc::kernels::cuda {
namespace {

/// The ISA's `groupID` and `threadID_in_group`.
int groupOf(int lane) { return lane >> 2; }
int inGroup(int lane) { return lane % 4; }

struct LoadOperands {
  uint32_t *pieces;
  const void *row;
};

template <bool Transposed>
void ldmatrix(std::span<void *const> lanes) {
  uint16_t matrices[4][8][8];
  for (int lane = 0; lane < kWarpThreads; ++lane) {
    const void *row = static_cast<LoadOperands *>(lanes[lane])->row;
    if (reinterpret_cast<uintptr_t>(row) % 16 != 0)
      __builtin_trap(); // as a GPU would
    std::memcpy(matrices[lane / 8][lane % 8], row, 16);
  }

  for (int lane = 0; lane < kWarpThreads; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      auto element = [&](int column) -> uint32_t {
        return Transposed ? matrices[matrix][column][groupOf(lane)]
                          : matrices[matrix][groupOf(lane)][column];
      };
      static_cast<LoadOperands *>(lanes[lane])->pieces[matrix] =
          element(2 * inGroup(lane)) | element(2 * inGroup(lane) + 1) << 16;
    }
  }
}

struct MmaOperands {
  float *c;
  const uint32_t *a;
  uint32_t b[2];
};

template <float (*Widen)(uint16_t)>
void mma(std::span<void *const> lanes) {
  auto element = [](const uint32_t *words, int i) {
    return Widen(static_cast<uint16_t>(words[i / 2] >> (i % 2 * 16)));
  };

  float a[16][16], b[16][8];
  for (int lane = 0; lane < kWarpThreads; ++lane) {
    const auto &operands = *static_cast<MmaOperands *>(lanes[lane]);
    for (int i = 0; i < 8; ++i) {
      int row = groupOf(lane) + (i < 2 || (4 <= i && i < 6) ? 0 : 8);
      a[row][2 * inGroup(lane) + (i & 1) + (i < 4 ? 0 : 8)] = element(operands.a, i);
    }
    for (int i = 0; i < 4; ++i)
      b[2 * inGroup(lane) + (i & 1) + (i < 2 ? 0 : 8)][groupOf(lane)] = element(operands.b, i);
  }

  // The ISA leaves the order and the rounding of these sums open.
  float product[16][8] = {};
  for (int row = 0; row < 16; ++row)
    for (int inner = 0; inner < 16; ++inner)
      for (int column = 0; column < 8; ++column)
        product[row][column] += a[row][inner] * b[inner][column];

  for (int lane = 0; lane < kWarpThreads; ++lane)
    for (int i = 0; i < 4; ++i)
      static_cast<MmaOperands *>(lanes[lane])->c[i] +=
          product[groupOf(lane) + (i < 2 ? 0 : 8)][2 * inGroup(lane) + (i & 1)];
}

} // namespace

void loadPieces(uint32_t (&pieces)[4], const void *row, bool transposed) {
  LoadOperands operands = {pieces, row};
  executeAsWarp(transposed ? ldmatrix<true> : ldmatrix<false>, &operands);
}

void multiplyAdd(FloatType type, float (&sums)[4], const uint32_t (&left)[4], uint32_t right0,
                 uint32_t right1) {
  MmaOperands operands = {sums, left, {right0, right1}};
  executeAsWarp(type == FloatType::BF16 ? mma<bf16ToFloat> : mma<f16ToFloat>, &operands);
}

} // namespace zerocc::kernels::cuda
