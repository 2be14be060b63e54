// How a matmul's shape decides the share of a GPU that it keeps busy.

#include "runtime/formats/Rates.h"

#include <cmath>
#include <limits>

namespace zerocc {
namespace {

/// A part of the result that one multiprocessor computes, and the share of the best rate that it
/// reaches. Smaller ones load more for each product. The shares are assumed.
struct Tile {
  double rows, columns, efficiency;
};

constexpr Tile kTiles[] = {{256, 128, 1},   {128, 256, 1},   {128, 128, 0.92},
                           {128, 64, 0.75}, {64, 128, 0.75}, {64, 64, 0.55}};

/// A library splits the depth among multiprocessors that would be idle, into parts this deep or
/// more.
constexpr int64_t kLeastDepthOfPart = 256, kMostParts = 16;

/// Only to compare tilings: a load must not depend on the start depth that is fitted to it.
constexpr double kTypicalStartDepth = 64;

} // namespace

MatmulLoad loadOf(kernels::MatmulShape shape, double multiprocessors) {
  double batch = shape.batch, m = shape.m, n = shape.n, k = shape.k;
  if (multiprocessors < 1)
    return {.flops = 2 * batch * m * n * k, .flopsPerStartDepth = 2 * batch * m * n};

  MatmulLoad best;
  double least = std::numeric_limits<double>::infinity();
  for (Tile tile : kTiles) {
    double tiles = batch * std::ceil(m / tile.rows) * std::ceil(n / tile.columns);

    for (int64_t parts = 1; parts <= kMostParts; parts *= 2) {
      double waves = std::ceil(tiles * parts / multiprocessors);
      double perDepth = 2 * waves * multiprocessors * tile.rows * tile.columns / tile.efficiency;
      if (double total = perDepth * (k / parts + kTypicalStartDepth); total < least) {
        least = total;
        best = {.flops = perDepth * k / parts, .flopsPerStartDepth = perDepth};
      }

      if (tiles * parts >= multiprocessors || shape.k < 2 * parts * kLeastDepthOfPart)
        break;
    }
  }
  return best;
}

} // namespace zerocc
