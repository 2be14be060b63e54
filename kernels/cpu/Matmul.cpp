// Cuts products into tiles, each for one thread. oneDNN only ever computes `out = a * b` or
// `out += a * b` in float32; the widening, scaling and rounding around it happen here.

#include "kernels/cpu/Matmul.h"

#include "kernels/Error.h"
#include "kernels/cpu/OneDnn.h"
#include "kernels/cpu/OwnKernel.h"
#include "kernels/cpu/VectorKernels.h"

#include <array>
#include <limits>
#include <map>
#include <optional>
#include <stdexcept>
#include <tuple>

namespace zerocc::kernels::cpu {
namespace {

/// These bound the scratch of a tile that is widened or staged.
constexpr int64_t kMaxScratchEdge = 768, kMaxWidenedDepth = 384;

/// Bounds the buffers that oneDNN packs a tile's operands into.
constexpr int64_t kMaxEdge = 2048;

/// Bounds a tile that must suit any number of threads. Smaller tiles keep more threads busy, and
/// spend more of their time on packing.
constexpr int64_t kMaxReproducibleEdge = 256;

/// Bounds how far apart the elements of one operand are in a call of oneDNN, whose generated code
/// is not relied on for offsets of more than 31 bits.
constexpr int64_t kMaxSpanBytes = std::numeric_limits<int32_t>::max();

/// Multiply-adds that take about as long as waking a thread.
constexpr double kMinParallelWork = 1 << 20;

constexpr int64_t kFloatBytes = sizeof(float);

bool hasAddend(const MatmulArguments &args) { return args.addend && args.beta != 0; }

/// The length of each of about `parts` pieces, in whole units.
int64_t pieceLength(int64_t length, int64_t parts, int64_t unit = 16) {
  return std::min(length, roundUp(divideUp(length, parts), unit));
}

/// Decides how one shape of product is computed.
struct Tiling {
  Tiling(const MatmulArguments &args, int threads, Isa isa, bool reproducible)
      : own(fasterOwnKernel(args.inputType, std::min({args.m, args.n, args.k}), isa)),
        widens(!multipliesNatively(args.inputType)),
        stages(args.outputType != FloatType::F32 || args.alpha != 1 || args.bias),
        depth(widens ? pieceLength(args.k, divideUp(args.k, kMaxWidenedDepth)) : args.k) {
    bool isSmall = 1.0 * args.batch * args.m * args.n * args.k < kMinParallelWork;
    // Our own kernels give the same bits however their output is cut.
    if (reproducible && !own) {
      rows = pieceLength(args.m, divideUp(args.m, kMaxReproducibleEdge));
      columns = pieceLength(args.n, divideUp(args.n, kMaxReproducibleEdge));
    } else {
      chooseEdges(args, isSmall ? 1 : threads);
    }
    if (!own)
      boundSpans(args);

    auto floats = [](bool needed, int64_t count) {
      return needed ? roundUp(count * kFloatBytes, kBufferAlignment) : 0;
    };
    offsetA = floats(stages, rows * columns);
    offsetB = offsetA + floats(widens, rows * depth);
    offsetGemm = offsetB + floats(widens, depth * columns);
  }

  /// Takes the grid that finishes soonest, counting the packing of operands along a tile's edges.
  void chooseEdges(const MatmulArguments &args, int threads) {
    int64_t limit = widens || stages ? kMaxScratchEdge : kMaxEdge;
    // Our own kernels keep no sums unless they are long, and prefetch only within a tile.
    int64_t mostRows = own ? kMaxScratchEdge : limit, mostColumns = mostRows;
    if (own && args.k <= own->maxDepth)
      mostColumns = args.n;
    int64_t best = std::numeric_limits<int64_t>::max();
    for (int extraRows = 0; extraRows < threads; ++extraRows) {
      for (int extraColumns = 0; extraColumns < threads; ++extraColumns) {
        int64_t height = pieceLength(args.m, divideUp(args.m, mostRows) + extraRows);
        int64_t width = pieceLength(args.n, divideUp(args.n, mostColumns) + extraColumns,
                                    own ? own->panelColumns : 16);
        int64_t tiles = args.batch * divideUp(args.m, height) * divideUp(args.n, width);
        int64_t time = divideUp(tiles, threads) * (height * width + 16 * (height + width));
        if (time < best)
          std::tie(best, rows, columns) = std::tuple(time, height, width);
      }
    }
  }

  void boundSpans(const MatmulArguments &args) {
    auto bound = [](int64_t &lines, int64_t stride, FloatType type) {
      int64_t most = std::max<int64_t>(kMaxSpanBytes / (stride * byteWidth(type)), 1);
      lines = pieceLength(lines, divideUp(lines, most), /*unit=*/1);
    };
    if (!stages)
      bound(rows, args.n, FloatType::F32);
    if (widens)
      return;
    bound(args.transposeA ? depth : rows, args.transposeA ? args.m : args.k, args.inputType);
    bound(args.transposeB ? columns : depth, args.transposeB ? args.k : args.n, args.inputType);
  }

  std::optional<OwnKernel> own;
  bool widens; // copies the operands to float32 in scratch
  bool stages; // sums the product in scratch, then scales and rounds it into the output
  int64_t depth, rows = 0, columns = 0;
  int64_t offsetA, offsetB, offsetGemm; // in scratch, after the staged product
};

/// The part of a product that one call of oneDNN computes.
struct Block {
  Block(const MatmulArguments &args, const Tiling &tiling, int64_t row, int64_t column,
        int64_t inner) {
    int64_t rows = std::min(tiling.rows, args.m - row);
    int64_t columns = std::min(tiling.columns, args.n - column);
    int64_t depth = std::min(tiling.depth, args.k - inner);
    bool ta = args.transposeA, tb = args.transposeB;
    a = {nullptr, args.inputType, ta ? args.m : args.k, ta ? depth : rows, ta ? rows : depth};
    b = {nullptr, args.inputType, tb ? args.k : args.n, tb ? columns : depth, tb ? depth : columns};
    firstOfA = ta ? inner * a.stride + row : row * a.stride + inner;
    firstOfB = tb ? column * b.stride + inner : inner * b.stride + column;
    shape = {.m = rows,
             .n = columns,
             .k = depth,
             .strideA = tiling.widens ? a.columns : a.stride,
             .strideB = tiling.widens ? b.columns : b.stride,
             .strideOut = tiling.stages ? columns : args.n,
             .transposeA = ta,
             .transposeB = tb,
             .accumulates = inner > 0 || (hasAddend(args) && !tiling.stages),
             .inputType = tiling.widens ? FloatType::F32 : args.inputType};
  }

  Panel a, b;                 // as they are stored, without their addresses
  int64_t firstOfA, firstOfB; // elements from the start of their matrices
  GemmShape shape;
};

auto tilingKey(const MatmulArguments &args) {
  return std::tuple(args.batch, args.m, args.n, args.k, args.transposeA, args.transposeB,
                    args.inputType, args.outputType, args.alpha == 1, hasAddend(args),
                    args.bias != nullptr);
}

/// Where the first, the second and the last piece start: between them they have every shape.
std::array<int64_t, 3> distinctStarts(int64_t length, int64_t piece) {
  int64_t last = (length - 1) / piece * piece;
  return {0, std::min(piece, last), last};
}

} // namespace

class Matmuls::Implementation {
public:
  Implementation(Workspace &workspace, bool reproducible)
      : workspace(workspace), reproducible(reproducible) {}

  void prepare(const MatmulArguments &args) {
    int threads = workspace.pool().size();
    const Tiling &tiling =
        tilings.try_emplace(tilingKey(args), args, threads, workspace.isa(), reproducible)
            .first->second;
    if (tiling.own)
      return workspace.reserveScratch(tiling.own->scratchBytes(args, tiling.rows, tiling.columns));
    for (int64_t row : distinctStarts(args.m, tiling.rows)) {
      for (int64_t column : distinctStarts(args.n, tiling.columns)) {
        for (int64_t inner : distinctStarts(args.k, tiling.depth)) {
          GemmShape shape = Block(args, tiling, row, column, inner).shape;
          const Gemm &gemm = gemms.try_emplace(shape, shape, threads).first->second;
          workspace.reserveScratch(tiling.offsetGemm + gemm.scratchBytes());
        }
      }
    }
  }

  void run(const MatmulArguments &args) {
    auto found = tilings.find(tilingKey(args));
    if (found == tilings.end())
      throw std::logic_error("a matmul was run before it was prepared");
    const Tiling &tiling = found->second;
    int64_t down = divideUp(args.m, tiling.rows), across = divideUp(args.n, tiling.columns);
    workspace.pool().parallelFor(args.batch * down * across, [&](int64_t tile, int thread) {
      int64_t row = tile / across % down * tiling.rows, column = tile % across * tiling.columns;
      OutputTile part = {tile / (down * across), row, column, std::min(tiling.rows, args.m - row),
                         std::min(tiling.columns, args.n - column)};
      if (tiling.own)
        return tiling.own->multiplyTile(args, part, workspace.scratch(thread));
      runTile(args, tiling, part, thread);
    });
  }

private:
  void runTile(const MatmulArguments &args, const Tiling &tiling, OutputTile tile, int thread) {
    auto [problem, row, column, rows, columns] = tile;
    const VectorKernels &kernels = workspace.vectorKernels();
    auto *scratch = static_cast<std::byte *>(workspace.scratch(thread));
    int64_t first = (problem * args.m + row) * args.n + column;
    void *out = elementAt(args.out, args.outputType, first);
    auto *product = static_cast<float *>(tiling.stages ? scratch : out);
    Panel addend = {hasAddend(args) ? elementAt(args.addend, args.outputType, first) : nullptr,
                    args.outputType, args.n, rows, columns};
    if (!tiling.stages && addend.data && (args.addend != args.out || args.beta != 1))
      kernels.blend(0, nullptr, args.beta, addend, out);

    auto operand = [&](Panel panel, const void *matrices, int64_t element, int64_t offset) {
      panel.data = elementAt(matrices, panel.type, element);
      if (!tiling.widens)
        return panel.data;
      kernels.widen(panel, reinterpret_cast<float *>(scratch + offset));
      return static_cast<const void *>(scratch + offset);
    };
    for (int64_t inner = 0; inner < args.k; inner += tiling.depth) {
      Block block(args, tiling, row, column, inner);
      gemms.at(block.shape)
          .run(operand(block.a, args.a, problem * args.m * args.k + block.firstOfA, tiling.offsetA),
               operand(block.b, args.b, problem * args.k * args.n + block.firstOfB, tiling.offsetB),
               product, scratch + tiling.offsetGemm, thread);
    }
    if (args.bias) {
      Panel bias = {elementAt(args.bias, addend.type, column), addend.type, 0, 1, addend.columns};
      for (int64_t line = 0; line < addend.rows; ++line)
        kernels.blend(args.alpha, product + line * addend.columns, 1, bias,
                      elementAt(out, addend.type, line * args.n));
    } else if (tiling.stages) {
      kernels.blend(args.alpha, product, args.beta, addend, out);
    }
  }

  Workspace &workspace;
  bool reproducible;
  std::map<decltype(tilingKey({})), Tiling> tilings;
  std::map<GemmShape, Gemm> gemms;
};

Matmuls::Matmuls(Workspace &workspace, bool reproducible)
    : implementation(std::make_unique<Implementation>(workspace, reproducible)) {}

Matmuls::~Matmuls() = default;

void Matmuls::prepare(const MatmulArguments &args) {
  if (args.batch <= 0 || args.m <= 0 || args.n <= 0 || args.k <= 0)
    fail("a matmul needs positive sizes, but has batch {}, m {}, n {} and k {}", args.batch, args.m,
         args.n, args.k);
  implementation->prepare(args);
}

void Matmuls::run(const MatmulArguments &args) { implementation->run(args); }

} // namespace zerocc::kernels::cpu
