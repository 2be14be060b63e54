// What the planner is asked: the model's tensors and ops, the hardware, and the options.

#ifndef ZEROCC_PASSES_PLANNER_PROBLEM_H
#define ZEROCC_PASSES_PLANNER_PROBLEM_H

#include "passes/CostModel.h"
#include "passes/Options.h"

#include <set>

namespace zerocc::planner {

/// Tensors of different kinds never share a bucket.
enum class TensorKind { Frozen, Elementwise, Muon };

/// Tensors of different formats never share a bucket.
struct Format {
  /// Kernels read it in `Problem::storedType`.
  bool stored = false;
  bool smallMoments = false;

  auto operator<=>(const Format &) const = default;
};

/// A parameter, or a stack of them.
struct Tensor {
  int64_t elements;
  TensorKind kind = TensorKind::Elementwise;
  /// It is one rank's experts. Such tensors share buckets only with each other.
  bool distinct = false;
  Format format = {};
};

/// A result of an op, or its workspace.
struct Activation {
  /// 0 for one that is written straight into a gradient bucket, or into another activation.
  int64_t bytes;
  int producer;
  /// It lies within a larger buffer, and so cannot leave the device alone.
  bool isPart = false;
};

/// A collective on an activation.
struct Collective {
  zero::CollectiveKind kind;
  int64_t wholeBytes;
  zero::RankGroup group;
};

/// A compute op of a micro-batch: a kernel, a library call, or a collective on an activation.
struct Op {
  kernels::Work work;
  std::optional<Collective> collective;
  bool backward = false;
  /// Whether it may run a second time in the backward pass.
  bool repeatable = false;

  /// Activations. It writes over `reused` if nothing else needs that.
  std::vector<int> inputs, outputs;
  std::optional<int> reused;
  /// For each value that it writes a tile of, the op that writes the next. All run again, or none.
  std::vector<int> partners;

  /// Tensors: those that it reads, those whose gradient it writes, and those whose gradient is
  /// whole once it has run.
  std::vector<int> reads, writesGradients, gradients;

  bool isAttention() const { return work.kind == kernels::WorkKind::Attention; }
};

/// One way to compute a micro-batch. Its last op does no work and uses the results.
struct Program {
  std::vector<Op> ops;
  std::vector<Activation> activations;
  /// The tensors whose gradient one library call computes, and could add to a total as it goes.
  std::set<int> accumulatedInPlace;
  /// Those among them that are only looked up.
  std::set<int> lookedUp;
  /// Its row-wise ops run once for each of so many tiles.
  int64_t tiles = 1;
  /// What sets it apart from the other ways.
  std::string description;
};

struct Problem {
  StepOptions options;
  CostModel costs;
  /// The lengths of the mesh axes that collectives on activations name.
  int64_t expertRanks = 1, sequenceRanks = 1;

  /// Tokens want the fastest links, so neighbours hold different experts. But a reproducible run
  /// adds an expert's gradients source by source, which is the order of the ranks only if they do
  /// not. And neighbours that split a row hold the same experts, as must all that shard them.
  bool hasExpertsOutermost() const {
    return expertRanks > 1 && (options.reproducible || sequenceRanks > 1);
  }

  /// The adjacent ranks that the expert axis spans, or else that lie inside it.
  int64_t expertBoundary() const {
    return hasExpertsOutermost() ? options.worldSize / expertRanks : expertRanks;
  }

  std::vector<Tensor> tensors;
  /// A matrix that takes as much memory to orthogonalise as the neediest of Muon's batches.
  int64_t muonRows = 1, muonColumns = 1;
  /// The elements of the weights as kernels read them, and of gradients as they travel.
  mlir::Type weightType, gradientType;
  /// 4-bit blocks, FP8 or null.
  mlir::Type storedType;

  std::vector<Program> train;
  Program infer;
  /// What no decision changes: the batch, constants, and the records of the step.
  int64_t fixedBytes = 0;
  /// What the model's metrics add to the statistics that are all-reduced. A probe has none.
  int64_t metricBytes = 0;

  /// If not empty, buckets are cut as though `infer` read the tensors in this order. Fusion moves
  /// reads with the row length, and all lengths must have the same buckets.
  std::vector<int> readOrder;
};

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_PROBLEM_H
