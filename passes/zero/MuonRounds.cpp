// Deals Muon's matrices to the ranks, in rounds of one each.

#include "passes/zero/MuonRounds.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

namespace {

struct Matrix {
  graph::ParameterOp parameter;
  /// Its bucket's index among Muon's, and its first element there.
  size_t bucket;
  int64_t offset;
  /// The multiply-adds of one Newton-Schulz step.
  double cost;
};

double costOf(RankedTensorType matrix) {
  double shortSide = *llvm::min_element(matrix.getShape());
  return shortSide * (2.0 * matrix.getNumElements() + shortSide * shortSide);
}

/// The matrices of the buckets, the costliest first.
SmallVector<Matrix> collectMatrices(SymbolTable &symbols, ArrayRef<BucketOp> buckets) {
  SmallVector<Matrix> matrices;
  for (size_t i = 0; i < buckets.size(); ++i) {
    BucketOp bucket = buckets[i];
    for (auto [parameter, offset] :
         llvm::zip_equal(bucket.lookupParameters(symbols), bucket.getOffsets()))
      matrices.push_back({.parameter = parameter,
                          .bucket = i,
                          .offset = offset,
                          .cost = costOf(parameter.getType())});
  }

  // A round lasts as long as its costliest matrix, so like goes with like.
  llvm::sort(matrices, [](const Matrix &x, const Matrix &y) {
    return std::tie(y.cost, x.bucket, x.offset) < std::tie(x.cost, y.bucket, y.offset);
  });
  return matrices;
}

/// Brings each matrix to its owner, orthogonalises it there, and returns it to its bucket.
void buildRound(ImplicitLocOpBuilder &b, ArrayRef<Matrix> matrices, ArrayRef<int64_t> owners,
                MutableArrayRef<Value> directions) {
  SmallVector<Value> sources;
  SmallVector<Type> owned;
  SmallVector<int64_t> offsets, targets;
  SmallVector<Attribute> names;
  // The buckets of this round, each once. A target is an index into them.
  SmallVector<size_t> buckets;

  for (auto [matrix, owner] : llvm::zip_first(matrices, owners)) {
    graph::ParameterOp parameter = matrix.parameter;
    sources.push_back(directions[matrix.bucket]);
    owned.push_back(OwnedType::get(b.getContext(), parameter.getType(), owner));
    offsets.push_back(matrix.offset);
    names.push_back(FlatSymbolRefAttr::get(parameter.getSymNameAttr()));

    targets.push_back(llvm::find(buckets, matrix.bucket) - buckets.begin());
    if (targets.back() == std::ssize(buckets))
      buckets.push_back(matrix.bucket);
  }

  auto whole = ToOwnersOp::create(b, owned, sources, offsets, b.getArrayAttr(names));
  auto results = llvm::map_to_vector(whole.getResults(), [&](Value matrix) -> Value {
    return OrthogonalizeOp::create(b, matrix.getType(), matrix);
  });

  auto destinations = llvm::map_to_vector(buckets, [&](size_t i) { return directions[i]; });
  auto returned = FromOwnersOp::create(b, ValueRange(destinations).getTypes(), results,
                                       destinations, targets, offsets, b.getArrayAttr(names));
  for (auto [bucket, updated] : llvm::zip_equal(buckets, returned.getResults()))
    directions[bucket] = updated;
}

} // namespace

void zerocc::orthogonalizeInRounds(ImplicitLocOpBuilder &b, SymbolTable &symbols,
                                   ArrayRef<BucketOp> buckets, MutableArrayRef<Value> directions) {
  SmallVector<Matrix> matrices = collectMatrices(symbols, buckets);
  if (matrices.empty())
    return;

  size_t ranks = flatTypeOf(directions[0]).getMesh().getRanks();
  auto owners = llvm::to_vector(llvm::seq<int64_t>(ranks));
  SmallVector<double> load(ranks);

  for (ArrayRef<Matrix> remaining = matrices; !remaining.empty();) {
    ArrayRef<Matrix> round = remaining.take_front(ranks);

    // The costliest matrix goes to the rank that has done the least so far.
    llvm::sort(owners,
               [&](int64_t x, int64_t y) { return std::tie(load[x], x) < std::tie(load[y], y); });
    buildRound(b, round, owners, directions);

    for (auto [matrix, owner] : llvm::zip_first(round, owners))
      load[owner] += matrix.cost;
    remaining = remaining.drop_front(round.size());
  }
}
