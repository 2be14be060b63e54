// A block of `b`, a few panels wide, is packed into the second-level cache, and all rows of `a`
// pass over it, six at a time. `a` is read where it lies, if it is float32 and not transposed.

#include "kernels/cpu/FloatMatmul.h"

#include "kernels/cpu/vector/FloatPanels.h"

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::avx2 {
namespace {

constexpr int64_t kRows = 6, kFewRows = 96;
constexpr int64_t kBlockBytes = 192 << 10, kLineBytes = 64, kFloatBytes = sizeof(float);

/// The steps along the summed axis for each line of the next block that is prefetched.
constexpr int64_t kStepsPerLine = 8;

/// The length of each of the fewest equal pieces that are at most about `most` long.
int64_t evenPiece(int64_t length, int64_t most) {
  return roundUp(divideUp(length, divideUp(length, most)), kPanelColumns);
}

/// With few rows, packing is much of the work. It is quickest if the block leaves room in the cache
/// for the next one, and a transposed `b` can even be read a panel at a time.
int64_t panelsInBlock(const MatmulArguments &args, int64_t rows, int64_t panelFloats) {
  if (rows > kFewRows)
    return kBlockBytes / kFloatBytes / panelFloats;
  return args.transposeB ? 1 : kBlockBytes / 2 / kFloatBytes / panelFloats;
}

/// Offsets in scratch, in floats.
struct Layout {
  Layout(const MatmulArguments &args, int64_t rows, int64_t columns)
      : depth(evenPiece(args.k, kMaxDepth)), panelFloats(depth * kPanelColumns),
        stripFloats(depth * kRows + 2 * kLanes),
        blockColumns(panelsInBlock(args, rows, panelFloats) * kPanelColumns),
        strips(blockColumns * depth), sums(strips + divideUp(rows, kRows) * stripFloats),
        floats(sums +
               (depth < args.k ? roundUp(rows, kRows) * roundUp(columns, kPanelColumns) : 0)) {}

  int64_t depth, panelFloats, stripFloats, blockColumns;
  int64_t strips, sums, floats; // the packed block of `b` comes first
};

/// Asks for a matrix's cache lines, one at a time.
class Prefetcher {
public:
  explicit Prefetcher(Panel matrix)
      : row(static_cast<const char *>(matrix.data)), stride(matrix.stride * byteWidth(matrix.type)),
        rowBytes(matrix.columns * byteWidth(matrix.type)), end(row + matrix.rows * stride) {}

  ZEROCC_INLINE void next() {
    if (row == end)
      return;
    prefetchFar(row + byte);

    // A branch would be mispredicted at the end of each row.
    byte += kLineBytes;
    bool wraps = __builtin_unpredictable(byte >= rowBytes);
    row += wraps ? stride : 0;
    byte = wraps ? 0 : byte;
  }

private:
  const char *row;
  int64_t stride, rowBytes, byte = 0;
  const char *end;
};

template <int64_t Rows, int64_t Vectors, typename Body>
ZEROCC_INLINE void forEachSum(Floats (&sums)[Rows][Vectors], const Body &body) {
#pragma unroll
  for (int64_t row = 0; row < Rows; ++row)
#pragma unroll
    for (int64_t vector = 0; vector < Vectors; ++vector) [[clang::always_inline]]
      body(sums[row][vector], row, vector * kLanes);
}

/// Rows of `a` in float32, in strips of six.
struct Left {
  const float *data;
  int64_t rowStride, stripStride;
};

/// How the innermost loop finds its operands.
enum class Mode : uint8_t {
  Rows,    // `a` is row-major
  Strips,  // `a` is packed, with six rows side by side
  Packing, // as Rows, but `b` is read where it lies, and packed on the way
};

class TileProduct {
public:
  TileProduct(const MatmulArguments &args, OutputTile tile, void *scratch)
      : args(args), tile(tile), layout(args, tile.rows, tile.columns),
        blockColumns(evenPiece(tile.columns, layout.blockColumns)),
        scratch(static_cast<float *>(scratch)), term(args.bias        ? args.bias
                                                     : args.beta != 0 ? args.addend
                                                                      : nullptr),
        termStride(args.bias ? 0 : args.n), beta(args.bias ? 1 : args.beta),
        isPlain(args.outputType == FloatType::F32 && args.alpha == 1 && (!term || beta == 1)) {}

  void run() {
    for (inner = 0; inner < args.k; inner += layout.depth) {
      depth = std::min(layout.depth, args.k - inner);
      packA();

      kept = scratch + layout.sums;
      for (int64_t column = 0; column < tile.columns; column += blockColumns)
        multiplyByBlock(column, std::min(column + blockColumns, tile.columns));
    }
  }

private:
  bool isLastPart() const { return inner + depth == args.k; }

  Panel partOfA() const {
    FloatType type = args.inputType;
    const void *data = elementAt(args.a, type, tile.problem * args.m * args.k);
    if (args.transposeA)
      return partOf({data, type, args.m, args.k, args.m}, inner, tile.row, depth, tile.rows);
    return partOf({data, type, args.k, args.m, args.k}, tile.row, inner, tile.rows, depth);
  }

  Panel blockOfB(int64_t from, int64_t column) const {
    FloatType type = args.inputType;
    const void *data = elementAt(args.b, type, tile.problem * args.k * args.n);
    int64_t columns = std::min(blockColumns, tile.columns - column);
    column += tile.column;
    if (args.transposeB)
      return partOf({data, type, args.k, args.n, args.k}, column, from, columns, layout.depth);
    return partOf({data, type, args.n, args.k, args.n}, from, column, layout.depth, columns);
  }

  Panel blockAfter(int64_t column) const {
    if (column + blockColumns < tile.columns)
      return blockOfB(inner, column + blockColumns);
    return isLastPart() ? Panel{} : blockOfB(inner + depth, 0);
  }

  void packA() {
    Panel part = partOfA();
    float *strips = scratch + layout.strips;
    if (args.transposeA) {
      packRows<kRows>(part, strips, layout.stripFloats);
      left = {strips, 1, layout.stripFloats};
    } else if (part.type != FloatType::F32) {
      widenRows(part, strips, depth);
      left = {strips, depth, kRows * depth};
    } else {
      left = {static_cast<const float *>(part.data), args.k, kRows * args.k};
    }
  }

  void multiplyByBlock(int64_t begin, int64_t end) {
    block = blockOfB(inner, begin);
    upcoming = Prefetcher(blockAfter(begin));

    int64_t row = 0;
    if (args.transposeB) {
      packColumns<kPanelColumns>(block, scratch, layout.panelFloats);
    } else if (args.transposeA || block.type != FloatType::F32 || tile.rows < kRows ||
               block.columns % kPanelColumns != 0) {
      packRows<kPanelColumns>(block, scratch, layout.panelFloats);
    } else {
      multiplyStrip<Mode::Packing>(0, begin, end);
      row = kRows;
    }

    for (; row < tile.rows; row += kRows) {
      if (args.transposeA)
        multiplyStrip<Mode::Strips>(row, begin, end);
      else
        multiplyStrip<Mode::Rows>(row, begin, end);
    }
  }

  /// Picks the smallest blocks of registers that cover what is left of the tile.
  template <Mode How, int64_t Rows = kRows>
  ZEROCC_INLINE void multiplyStrip(int64_t row, int64_t begin, int64_t end) {
    if constexpr (Rows > 1 && How != Mode::Packing)
      if (tile.rows - row < Rows)
        return multiplyStrip<How, Rows - 1>(row, begin, end);

    const float *strip = left.data + row / kRows * left.stripStride;
    for (int64_t column = begin; column < end; column += kPanelColumns) {
      if (end - column > kLanes)
        multiply<How, Rows, 2>(strip, column - begin, row, column);
      else
        multiply<How, Rows, 1>(strip, column - begin, row, column);
      kept += kRows * kPanelColumns;
    }
  }

  template <Mode How, int64_t Rows, int64_t Vectors>
  [[gnu::noinline]] void multiply(const float *strip, int64_t columnInBlock, int64_t row,
                                  int64_t column) {
    int64_t first = (tile.problem * args.m + tile.row + row) * args.n + tile.column + column;
    if (isLastPart())
      prefetchOutput(first + kRows * args.n);

    float *panel = scratch + columnInBlock * layout.depth;
    const auto *unpacked = static_cast<const float *>(block.data);
    int64_t rowStride = How == Mode::Strips ? 1 : left.rowStride, unpackedStride = block.stride;
    Floats sums[Rows][Vectors] = {};
    auto step = [&] {
      Floats right[Vectors];
      for (int64_t vector = 0; vector < Vectors; ++vector)
        right[vector] =
            load((How == Mode::Packing ? unpacked + columnInBlock : panel) + vector * kLanes);
      forEachSum(sums, [&](Floats &sum, int64_t r, int64_t c) {
        sum = multiplyAdd(strip[r * rowStride], right[c / kLanes], sum);
      });

      if constexpr (How == Mode::Packing) {
        for (int64_t vector = 0; vector < Vectors; ++vector)
          store(panel + vector * kLanes, right[vector]);
        unpacked += unpackedStride;
      }
      strip += How == Mode::Strips ? kRows : 1;
      panel += kPanelColumns;
    };

    Prefetcher prefetcher = upcoming; // a copy stays in registers
    int64_t todo = depth;
    for (; todo >= kStepsPerLine; todo -= kStepsPerLine) {
      prefetcher.next();
#pragma unroll
      for (int64_t index = 0; index < kStepsPerLine; ++index) [[clang::always_inline]]
        step();
    }
#pragma nounroll
    for (; todo > 0; --todo) [[clang::always_inline]]
      step();
    upcoming = prefetcher;

    deliver(sums, first, column);
  }

  /// Adds the earlier parts of the sums, then keeps them or writes them from element `first` on.
  template <int64_t Rows, int64_t Vectors>
  ZEROCC_INLINE void deliver(Floats (&sums)[Rows][Vectors], int64_t first, int64_t column) const {
    bool isLast = isLastPart();
    float *partial = kept;
    if (inner > 0)
      forEachSum(sums, [&](Floats &sum, int64_t r, int64_t c) {
        sum += load(partial + r * kPanelColumns + c);
      });

    int64_t firstTerm = args.bias ? tile.column + column : first;
    if (isLast && isPlain && column + Vectors * kLanes <= tile.columns) {
      if (term)
        forEachSum(sums, [&](Floats &sum, int64_t r, int64_t c) {
          sum += load(static_cast<const float *>(term) + firstTerm + r * termStride + c);
        });
      float *out = static_cast<float *>(args.out) + first;
      forEachSum(sums, [&, stride = args.n](Floats &sum, int64_t r, int64_t c) {
        store(out + r * stride + c, sum);
      });
      return;
    }

    alignas(Floats) float spilled[Rows * kPanelColumns];
    forEachSum(sums, [to = isLast ? spilled : partial](Floats &sum, int64_t r, int64_t c) {
      store(to + r * kPanelColumns + c, sum);
    });
    if (isLast)
      finish(spilled, Rows, std::min(kPanelColumns, tile.columns - column), first, firstTerm);
  }

  ZEROCC_INLINE void prefetchOutput(int64_t first) const {
    auto ask = [&](const void *matrix) {
      for (int64_t row = 0; row < kRows; ++row)
        prefetchFar(elementAt(matrix, args.outputType, first + row * args.n));
    };
    ask(args.out);
    if (term && term != args.out && !args.bias)
      ask(term);
  }

  /// Scales sums and adds the addend or the bias, with the same bits as the plain path.
  [[gnu::noinline]] void finish(const float *sums, int64_t rows, int64_t columns, int64_t first,
                                int64_t firstTerm) const {
    float alpha = args.alpha;
    FloatType type = args.outputType;
    for (int64_t row = 0; row < rows; ++row) {
      forEachVector(0, columns,
                    [=, out = args.out, term = term, beta = beta](int64_t index, int64_t count) {
                      Floats result = alpha * load(sums + index);
                      if (term)
                        result += beta * loadAs(term, type, firstTerm + index, count);
                      storeAs(out, type, first + index, result, count);
                    });
      sums += kPanelColumns;
      first += args.n;
      firstTerm += termStride;
    }
  }

  const MatmulArguments args;
  const OutputTile tile;
  const Layout layout;
  const int64_t blockColumns;
  float *const scratch;

  const void *const term; // the bias or the addend, if there is one
  const int64_t termStride;
  const float beta;
  const bool isPlain;

  int64_t inner = 0, depth = 0; // the part of the summed axis that is being multiplied
  Left left = {};               // that part of `a`
  Panel block = {};             // and some columns of that part of `b`
  float *kept = nullptr;        // the earlier parts' sums, in the order of their use
  Prefetcher upcoming{{}};
};

} // namespace

size_t scratchBytes(const MatmulArguments &args, int64_t rows, int64_t columns) {
  return Layout(args, rows, columns).floats * kFloatBytes;
}

void multiplyTile(const MatmulArguments &args, OutputTile tile, void *scratch) {
  TileProduct(args, tile, scratch).run();
}

} // namespace zerocc::kernels::cpu::avx2
ZEROCC_END_VECTOR_CODE
