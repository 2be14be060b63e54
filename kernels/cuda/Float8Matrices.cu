// Casts and transposes FP8 matrices, in one pass. A block takes tiles of 128 x 128 and a thread 8 x
// 8 of each, so that half a warp always reads or writes 128 neighbouring elements.

#include "kernels/cuda/Float8.h"

namespace zerocc::kernels::cuda {
namespace {

constexpr int kPatch = 8, kPatchesAcross = 16, kTile = kPatch * kPatchesAcross;
static_assert(kPatchesAcross * kPatchesAcross == kBlockThreads && kPatch == kWideElements);

using Patch = EightCodes[kPatch];

/// A transposed tile. The patches of a row are permuted, so that no access has a bank conflict.
struct TransposedTile {
  EightCodes rows[kTile][kPatchesAcross];

  ZEROCC_DEVICE EightCodes &at(int row, int patch) { return rows[row][patch ^ (row / kPatch)]; }
};

ZEROCC_DEVICE int patchRow() { return threadIndex() / kPatchesAcross; }
ZEROCC_DEVICE int patchColumn() { return threadIndex() % kPatchesAcross; }

/// Transposes each of the four squares of 4 x 4 bytes, and swaps two of them.
ZEROCC_DEVICE void transpose(const Patch &patch, Patch &transposed) {
  ZEROCC_UNROLL
  for (int square = 0; square < 4; ++square) {
    int down = square / 2, across = square % 2;
    const EightCodes *rows = patch + 4 * down;

    ZEROCC_UNROLL
    for (int half = 0; half < 2; ++half) {
      uint32_t places = half == 0 ? 0x5140 : 0x7362;
      uint32_t upper = pickBytes(rows[0].at[across], rows[1].at[across], places);
      uint32_t lower = pickBytes(rows[2].at[across], rows[3].at[across], places);
      transposed[4 * across + 2 * half].at[down] = pickBytes(upper, lower, 0x5410);
      transposed[4 * across + 2 * half + 1].at[down] = pickBytes(upper, lower, 0x7632);
    }
  }
}

struct Tiles {
  int64_t rows, columns;
  /// Null, or [columns, paddedForFp8(rows)].
  uint8_t *transposed;

  ZEROCC_PORTABLE int64_t across() const { return ceilDiv(columns, kTile); }
  ZEROCC_PORTABLE int64_t count() const { return ceilDiv(rows, kTile) * across(); }

  /// The whole block gives its patches of the tile that starts at `row` and `column`.
  ZEROCC_DEVICE void storeTransposed(const Patch &patch, int64_t row, int64_t column) const {
    auto &tile = sharedAs<TransposedTile>();
    Patch turned;
    transpose(patch, turned);

    ZEROCC_UNROLL
    for (int i = 0; i < kPatch; ++i)
      tile.at(kPatch * patchColumn() + i, patchRow()) = turned[i];
    syncBlock();

    int64_t stride = paddedForFp8(rows), along = row + kPatch * patchColumn();
    ZEROCC_UNROLL
    for (int i = 0; i < kPatch; ++i) {
      int line = kPatch * patchRow() + i;
      if (column + line < columns && along < stride)
        *reinterpret_cast<EightCodes *>(transposed + (column + line) * stride + along) =
            tile.at(line, patchColumn());
    }
    syncBlock();
  }

  /// `fill(patch, first, height)` is given zeros, and the patch's first element. It fills the
  /// `height` rows that are in the matrix.
  template <typename Fill>
  ZEROCC_DEVICE void forEachPatch(const Fill &fill) const {
    for (int64_t tile = blockIndex(); tile < count(); tile += blockCount()) {
      int64_t row = tile / across() * kTile, column = tile % across() * kTile;
      int64_t top = row + kPatch * patchRow(), left = column + kPatch * patchColumn();

      Patch patch = {};
      if (top < rows && left < columns)
        fill(patch, top * columns + left, static_cast<int>(lesserOf<int64_t>(rows - top, kPatch)));
      if (transposed)
        storeTransposed(patch, row, column);
    }
  }
};

template <FloatType Input, ElementType Type>
struct Cast {
  using Shared = TransposedTile;
  using Row = Vector<std::conditional_t<Input == FloatType::F32, float, uint16_t>, kPatch>;

  CastFp8Arguments args;
  Tiles tiles;

  ZEROCC_DEVICE void run() const {
    float scale = fp8Scale(*args.largest, Type), factor = 1 / scale;
    if (gridThread() == 0)
      *args.scale = scale;

    tiles.forEachPatch([&](Patch &patch, int64_t first, int height) {
      // Loading the last row again keeps branches from between the loads.
      Row rows[kPatch];
      ZEROCC_UNROLL
      for (int i = 0; i < kPatch; ++i)
        rows[i] = *static_cast<const Row *>(
            elementAt(args.input, Input, first + lesserOf(i, height - 1) * args.columns));

      ZEROCC_UNROLL
      for (int i = 0; i < kPatch; ++i) {
        if (i >= height)
          continue;
        if constexpr (Input == FloatType::F32)
          patch[i] = roundToFp8<Type>(rows[i], factor);
        else
          patch[i] = roundToFp8<Type>(widen(rows[i], Input), factor);

        if (args.result)
          *reinterpret_cast<EightCodes *>(args.result + first + i * args.columns) = patch[i];
      }
    });
  }
};

struct Transpose {
  using Shared = TransposedTile;

  const uint8_t *input;
  Tiles tiles;

  ZEROCC_DEVICE void run() const {
    tiles.forEachPatch([&](Patch &patch, int64_t first, int) {
      ZEROCC_UNROLL
      for (int i = 0; i < kPatch; ++i)
        patch[i] = *reinterpret_cast<const EightCodes *>(input + first + i * tiles.columns);
    });
  }
};

template <FloatType Input>
Launches castFrom(const CastFp8Arguments &args) {
  Tiles tiles = {args.rows, args.columns, args.transposed};
  int64_t blocks = std::max<int64_t>(tiles.count(), 1); // an empty matrix still has a scale
  if (args.type == ElementType::F8E4M3)
    return {launchOf(Cast<Input, ElementType::F8E4M3>{args, tiles}, blocks)};
  return {launchOf(Cast<Input, ElementType::F8E5M2>{args, tiles}, blocks)};
}

} // namespace

Launches launchesFor(const CastFp8Arguments &args) {
  if (args.inputType == FloatType::F32)
    return castFrom<FloatType::F32>(args);
  return args.inputType == FloatType::BF16 ? castFrom<FloatType::BF16>(args)
                                           : castFrom<FloatType::F16>(args);
}

Launches launchesFor(const TransposeFp8Arguments &args) {
  Tiles tiles = {args.rows, args.columns, args.result};
  return {launchOf(Transpose{args.input, tiles}, tiles.count())};
}

} // namespace zerocc::kernels::cuda
