// Batches Muon's matrices by shape, and deals the batches to the ranks in rounds of one each.

#include "passes/zero/MuonRounds.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

namespace {

struct Matrix {
  StringAttr name;
  /// Its bucket's index among Muon's, and its first element there.
  size_t bucket;
  int64_t offset;
};

/// Matrices of one shape, for one owner.
struct Batch {
  RankedTensorType shape;
  SmallVector<Matrix> matrices;

  /// The multiply-adds of one Newton-Schulz step.
  double cost() const {
    double shortSide = *llvm::min_element(shape.getShape());
    return matrices.size() * shortSide * (2.0 * shape.getNumElements() + shortSide * shortSide);
  }

  RankedTensorType type() const {
    if (matrices.size() == 1)
      return shape;
    return shape.clone({std::ssize(matrices), shape.getDimSize(0), shape.getDimSize(1)});
  }
};

/// The matrices of the buckets with so many distinct `parts`, the costliest batch first.
SmallVector<Batch> collectBatches(SymbolTable &symbols, ArrayRef<BucketOp> buckets, int64_t parts,
                                  int64_t ranks, bool reproducible) {
  SmallVector<RankedTensorType> shapes;
  SmallVector<Matrix> matrices;
  for (size_t i = 0; i < buckets.size(); ++i) {
    BucketOp bucket = buckets[i];
    if (bucket.getType().count(Layout::Distinct) != parts)
      continue;

    for (auto [parameter, offset] :
         llvm::zip_equal(bucket.lookupParameters(symbols), bucket.getOffsets())) {
      RankedTensorType shape = parameter.getMatrixType();
      for (int64_t at = 0; at < parameter.getType().getNumElements();
           at += shape.getNumElements()) {
        shapes.push_back(shape);
        matrices.push_back(
            {.name = parameter.getSymNameAttr(), .bucket = i, .offset = offset + at});
      }
    }
  }

  auto sizes = chooseMuonBatches(shapes, ranks, reproducible);
  SmallVector<Batch> batches;
  DenseMap<Type, size_t> latest;
  for (auto [shape, matrix] : llvm::zip_equal(shapes, matrices)) {
    auto [open, isFirst] = latest.try_emplace(shape);
    if (isFirst || std::ssize(batches[open->second].matrices) == sizes[shape]) {
      open->second = batches.size();
      batches.push_back({shape, {}});
    }
    batches[open->second].matrices.push_back(matrix);
  }

  // A round lasts as long as its costliest batch, so like goes with like.
  llvm::sort(batches, [](const Batch &x, const Batch &y) {
    const Matrix &a = x.matrices.front(), &b = y.matrices.front();
    return std::tuple(-x.cost(), a.bucket, a.offset) < std::tuple(-y.cost(), b.bucket, b.offset);
  });
  return batches;
}

/// Brings each batch to its owner, orthogonalises it there, and returns it to its buckets.
void buildRound(ImplicitLocOpBuilder &b, ArrayRef<Batch> batches, ArrayRef<int64_t> owners,
                MutableArrayRef<Value> directions) {
  SmallVector<Value> sources;
  SmallVector<Type> owned;
  SmallVector<int64_t> offsets, targets;
  SmallVector<Attribute> names;
  // The buckets of this round, each once. A target is an index into them.
  SmallVector<size_t> buckets;

  for (auto [batch, owner] : llvm::zip_first(batches, owners)) {
    owned.push_back(OwnedType::get(b.getContext(), batch.type(), owner));

    for (const Matrix &matrix : batch.matrices) {
      sources.push_back(directions[matrix.bucket]);
      offsets.push_back(matrix.offset);
      names.push_back(FlatSymbolRefAttr::get(matrix.name));

      targets.push_back(llvm::find(buckets, matrix.bucket) - buckets.begin());
      if (targets.back() == std::ssize(buckets))
        buckets.push_back(matrix.bucket);
    }
  }

  auto whole = ToOwnersOp::create(b, owned, sources, offsets, b.getArrayAttr(names));
  auto results = llvm::map_to_vector(whole.getResults(), [&](Value batch) -> Value {
    return OrthogonalizeOp::create(b, batch.getType(), batch);
  });

  auto destinations = llvm::map_to_vector(buckets, [&](size_t i) { return directions[i]; });
  auto returned = FromOwnersOp::create(b, ValueRange(destinations).getTypes(), results,
                                       destinations, targets, offsets, b.getArrayAttr(names));
  for (auto [bucket, updated] : llvm::zip_equal(buckets, returned.getResults()))
    directions[bucket] = updated;
}

/// Ranks that differ along `distinct` hold other experts, and each kind deals out its own alike.
void dealRounds(ImplicitLocOpBuilder &b, SymbolTable &symbols, ArrayRef<BucketOp> buckets,
                MutableArrayRef<Value> directions, RankGroup distinct, bool reproducible) {
  int64_t ranks = flatTypeOf(directions[0]).getMesh().getRanks();
  auto peers = llvm::filter_to_vector(llvm::seq(ranks),
                                      [&](int64_t rank) { return distinct.indexOf(rank) == 0; });
  SmallVector<Batch> batches =
      collectBatches(symbols, buckets, distinct.size, std::ssize(peers), reproducible);
  SmallVector<double> load(ranks);

  for (ArrayRef<Batch> remaining = batches; !remaining.empty();) {
    // The costliest batch goes to the rank that has done the least so far.
    llvm::sort(peers,
               [&](int64_t x, int64_t y) { return std::tie(load[x], x) < std::tie(load[y], y); });

    SmallVector<Batch> round;
    SmallVector<int64_t> owners;
    for (auto [batch, peer] : llvm::zip(remaining, peers)) {
      load[peer] += batch.cost();
      round.append(distinct.size, batch);
      for (int64_t part : llvm::seq(distinct.size))
        owners.push_back(distinct.member(peer, part));
    }

    buildRound(b, round, owners, directions);
    remaining = remaining.drop_front(round.size() / distinct.size);
  }
}

} // namespace

llvm::MapVector<RankedTensorType, int64_t>
zerocc::chooseMuonBatches(ArrayRef<RankedTensorType> matrices, int64_t ranks, bool reproducible) {
  llvm::MapVector<RankedTensorType, int64_t> sizes;
  int64_t allElements = 0;
  for (RankedTensorType matrix : matrices) {
    ++sizes[matrix];
    allElements += matrix.getNumElements();
  }

  // Enough to fill a GPU, but little memory beside a rank's share of the optimizer's state.
  constexpr int64_t kFillingElements = int64_t{32} << 20, kShareOfState = 8;
  int64_t mostElements =
      reproducible ? 0 : std::min(kFillingElements, allElements / ranks / kShareOfState);

  // As few rounds as that allows, with the matrices spread evenly over them.
  for (auto &[matrix, size] : sizes) {
    int64_t count = size, most = std::max<int64_t>(1, mostElements / matrix.getNumElements());
    int64_t rounds = llvm::divideCeil(count, ranks * most);
    size = llvm::divideCeil(count, ranks * rounds);
  }
  return sizes;
}

void zerocc::orthogonalizeInRounds(ImplicitLocOpBuilder &b, SymbolTable &symbols,
                                   ArrayRef<BucketOp> buckets, MutableArrayRef<Value> directions,
                                   bool reproducible) {
  llvm::MapVector<int64_t, RankGroup> groups;
  for (BucketOp bucket : buckets) {
    RankGroup distinct = bucket.getType().group(Layout::Distinct);
    groups.try_emplace(distinct.size, distinct);
  }

  for (RankGroup distinct : llvm::make_second_range(groups))
    dealRounds(b, symbols, buckets, directions, distinct, reproducible);
}
