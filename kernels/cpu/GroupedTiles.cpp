// Cuts each group's product into bands of rows, and those into tiles if the threads need more.

#include "kernels/cpu/GroupedTiles.h"

#include "kernels/Float16.h"
#include "kernels/cpu/Arithmetic.h"

namespace zerocc::kernels::cpu {
namespace {

/// Bounds a tile's scratch, as in Matmul.cpp.
constexpr int64_t kMaxEdge = 768;

/// Groups are uneven, so each of several threads needs a few tiles for all to end together.
constexpr int64_t kTilesPerThread = 4;

int64_t bandsOf(const MatmulArguments &product) { return divideUp(product.m, kMaxEdge); }

} // namespace

GroupedTiles::GroupedTiles(Workspace &workspace, OwnKernel kernel,
                           const GroupedMatmulArguments &args)
    : workspace(workspace), kernel(kernel), args(args) {
  // A larger group has no taller band, and no deeper part of a sum, than one of these.
  int64_t largest = std::min(args.rows, args.transposeLhs ? 2 * kernel.maxDepth : kMaxEdge);

  size_t bytes = 0;
  for (int64_t size = 1; size <= largest; ++size) {
    MatmulArguments product = productOf(0, 0, size);
    bytes =
        std::max(bytes, kernel.scratchBytes(product, std::min(product.m, kMaxEdge), mostColumns()));
  }
  workspace.reserveScratch(bytes);
}

template <typename Visit>
void GroupedTiles::forEachProduct(const Visit &visit) const {
  int64_t done = 0;
  for (int64_t group = 0; group < args.groups; ++group) {
    int64_t size = groupSize(args, group, done);
    if (size > 0 && !visit(productOf(group, done, size)))
      return;
    done += size;
  }
}

void GroupedTiles::run() const {
  int64_t bands = 0;
  forEachProduct([&](const MatmulArguments &product) {
    bands += bandsOf(product);
    return true;
  });
  if (bands == 0)
    return;

  int64_t threads = workspace.pool().size();
  int64_t wanted = std::max(divideUp(args.n, mostColumns()),
                            threads > 1 ? divideUp(kTilesPerThread * threads, bands) : 1);
  int64_t width = std::min(roundUp(divideUp(args.n, wanted), kernel.panelColumns), mostColumns());
  int64_t across = divideUp(args.n, width);

  workspace.pool().parallelFor(bands * across, [&](int64_t tile, int thread) {
    int64_t band = tile / across, column = tile % across * width;
    forEachProduct([&](const MatmulArguments &product) {
      if (band >= bandsOf(product)) {
        band -= bandsOf(product);
        return true;
      }

      int64_t height = divideUp(product.m, bandsOf(product)), row = band * height;
      OutputTile part = {0, row, column, std::min(height, product.m - row),
                         std::min(width, args.n - column)};
      kernel.multiplyTile(product, part, workspace.scratch(thread));
      return false;
    });
  });
}

MatmulArguments GroupedTiles::productOf(int64_t group, int64_t first, int64_t size) const {
  int64_t inStack = group * args.k * args.n, inRows = first * args.n;
  int64_t inResult = args.transposeLhs ? inStack : inRows;

  return productOfRows(
      args, size, elementAt(args.lhs, args.inputType, first * args.k),
      elementAt(args.rhs, args.inputType, args.transposeLhs ? inRows : inStack),
      {.data = elementAt(args.result, args.outputType, inResult),
       .addend = args.addend ? elementAt(args.addend, args.outputType, inResult) : nullptr,
       .type = args.outputType});
}

/// A kernel keeps a tile's sums in scratch only if they are long.
int64_t GroupedTiles::mostColumns() const {
  int64_t deepest = args.transposeLhs ? args.rows : args.k;
  return deepest <= kernel.maxDepth ? args.n : std::min(args.n, kMaxEdge);
}

MatmulArguments productOfRows(const GroupedMatmulArguments &args, int64_t height, const void *lhs,
                              const void *rhs, ProductOutput output) {
  return {.a = lhs,
          .b = rhs,
          .addend = output.addend,
          .out = output.data,
          .batch = 1,
          .m = args.transposeLhs ? args.k : height,
          .n = args.n,
          .k = args.transposeLhs ? height : args.k,
          .transposeA = args.transposeLhs,
          .transposeB = args.transposeRhs,
          .inputType = args.inputType,
          .outputType = output.type,
          .alpha = 1,
          .beta = output.addend ? 1.0F : 0.0F};
}

} // namespace zerocc::kernels::cpu
