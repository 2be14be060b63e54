// Small planning problems in a transformer's shape, for the planner's tests and its benchmark.

#ifndef ZEROCC_TEST_PASSES_SYNTHETIC_H
#define ZEROCC_TEST_PASSES_SYNTHETIC_H

#include "passes/planner/Problem.h"
#include "test/passes/Draw.h"

namespace zerocc::planner {

struct LayeredModel {
  int64_t layers = 8, width = 1024, tokens = 2048;
  bool tied = false;
  /// Of the layers' matrices.
  TensorKind kind = TensorKind::Elementwise;
};

/// An embedding, layers of a norm and two matrices around attention, and a head, in 16 bits. It
/// runs at stage 3 on two nodes of four GPU-like ranks, with no limit or bound.
Problem layeredProblem(const LayeredModel &model);

/// Draws the model, the cluster and the accumulation.
Problem drawProblem(Draw &draw, int64_t mostLayers = 8);

/// Gives each bound a value that matters at these models' sizes, or none.
SizeBounds drawBounds(Draw &draw);

} // namespace zerocc::planner

#endif // ZEROCC_TEST_PASSES_SYNTHETIC_H
