// The arguments of the kernels that make and multiply FP8 tensors, the same for the CPU and for
// CUDA. An FP8 operand is aligned to 16 bytes.

#ifndef ZEROCC_KERNELS_FLOAT8ARGUMENTS_H
#define ZEROCC_KERNELS_FLOAT8ARGUMENTS_H

#include "kernels/Float8.h"

namespace zerocc::kernels {

/// Tensor cores read FP8 in rows of whole 16 bytes.
constexpr int64_t kFp8Multiple = 16;

ZEROCC_PORTABLE constexpr int64_t paddedForFp8(int64_t size) {
  return (size + kFp8Multiple - 1) / kFp8Multiple * kFp8Multiple;
}

/// Divides a matrix by its scale, and rounds it. The code of an element above `largest` is
/// unspecified.
struct CastFp8Arguments {
  const void *input; // [rows, columns], aligned to 16 bytes
  const float *largest;
  float *scale;
  uint8_t *result;     // [rows, columns]
  uint8_t *transposed; // [columns, paddedForFp8(rows)], padded with zeros
  int64_t rows, columns;
  FloatType inputType;
  ElementType type;
};

struct TransposeFp8Arguments {
  const uint8_t *input; // [rows, columns]
  uint8_t *result;
  int64_t rows, columns;
};

/// A matmul of FP8 operands whose alpha is also multiplied by their scales.
struct ScaledMatmulArguments {
  /// One problem, with `b` transposed. Its `inputType` is one that holds every FP8 value.
  MatmulArguments product;
  ElementType typeA, typeB;
  const float *scaleA, *scaleB; // aligned to 16 bytes
  bool fastAccumulation;
};

/// One rank's part of a bucket of tensors, counted in blocks of `kBlockElements`.
struct BucketShard {
  const void *values;
  const int32_t *starts; // [tensors], in the whole bucket
  int64_t tensors, firstBlock, blocks;
  FloatType type;

  /// Blocks of the shard that belong to one tensor, up to `end`.
  struct Piece {
    int64_t tensor, end;
  };

  /// The longest from `block` that ends by `limit`. Whatever `starts` holds, its tensor exists and
  /// it is not empty.
  ZEROCC_PORTABLE Piece pieceAt(int64_t block, int64_t limit) const {
    int64_t tensor = 0, next = tensors;
    while (next - tensor > 1) {
      int64_t middle = (tensor + next) / 2;
      if (starts[middle] <= firstBlock + block)
        tensor = middle;
      else
        next = middle;
    }

    int64_t end = next < tensors ? starts[next] - firstBlock : limit;
    return {tensor, end < limit ? end : limit};
  }
};

/// The largest magnitude of the shard's part of each tensor. Magnitudes are compared as integers,
/// which puts NaN above infinity.
struct ShardMaximaArguments {
  BucketShard shard;
  float *result; // [tensors]
};

/// Rounds a shard to E4M3, each tensor by the scale that all ranks' maxima give it.
struct CastShardArguments {
  /// The floats in a row of `scales`, which aligns each scale for cuBLASLt.
  static constexpr int64_t kScaleStride = 4;

  BucketShard shard;
  const float *maxima; // [ranks, columns]; the bucket's tensors start at the column `first`
  uint8_t *result;
  float *scales; // [tensors, kScaleStride]
  int64_t ranks, columns, first;

  ZEROCC_PORTABLE void writeScale(int64_t tensor) const {
    uint32_t largest = 0;
    for (int64_t rank = 0; rank < ranks; ++rank) {
      uint32_t bits = bitCast<uint32_t>(maxima[rank * columns + first + tensor]) & kMagnitudeMask;
      largest = bits > largest ? bits : largest;
    }

    float *row = scales + tensor * kScaleStride;
    row[0] = fp8Scale(bitCast<float>(largest), ElementType::F8E4M3);
    for (int64_t column = 1; column < kScaleStride; ++column)
      row[column] = 0;
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_FLOAT8ARGUMENTS_H
