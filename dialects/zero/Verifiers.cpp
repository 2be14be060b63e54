// The constraints of the `zero` ops, as ZeroOps.td numbers them.

#include "dialects/zero/Zero.h"
#include "kernels/Layout.h"

#include "llvm/ADT/DenseSet.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

static bool isAll(FlatType type, Layout layout) {
  return llvm::all_of(type.getLayouts(), [&](Layout other) { return other == layout; });
}

/// What ranks with other experts hold is none of this buffer's concern.
static bool isAllOrDistinct(FlatType type, Layout layout) {
  return isAll(type.replace(Layout::Distinct, layout), layout);
}

static bool liesWithin(RankedTensorType tensor, int64_t offset, FlatType flat) {
  return tensor.getElementType() == flat.getElementType() && offset >= 0 &&
         offset <= flat.getElements() - tensor.getNumElements();
}

static bool liesEndToEnd(ArrayRef<RankedTensorType> tensors, ArrayRef<int64_t> offsets,
                         FlatType flat) {
  int64_t end = 0;
  return llvm::equal(tensors, offsets, [&](RankedTensorType tensor, int64_t offset) {
    return offset >= std::exchange(end, offset + tensor.getNumElements()) &&
           liesWithin(tensor, offset, flat);
  });
}

/// Whether `tensor` is a row of bytes for each of some blocks of `flat`.
static bool isBlocksOf(RankedTensorType tensor, int64_t offset, FlatType flat) {
  constexpr int64_t kBlock = kernels::kBlockElements;
  return flat.isQuantized() && tensor.getElementType().isInteger(8) && tensor.getRank() == 2 &&
         tensor.getDimSize(1) == bytesFor(flat.getElementType(), kBlock) && offset >= 0 &&
         offset % kBlock == 0 && tensor.getDimSize(0) <= (flat.getElements() - offset) / kBlock;
}

static LogicalResult verifyStoredType(BucketOp bucket, ArrayRef<graph::ParameterOp> parameters) {
  bool isFrozen = graph::ParameterOp(parameters.front()).getFrozen();
  std::optional<Type> stored = bucket.getStored();
  if (bucket.getQuantizedStorage() && !((bucket.getQuantizedWeights() || stored) && isFrozen))
    return bucket.emitOpError("can store only frozen weights in the type in which it is gathered");

  auto agrees = [&](graph::ParameterOp parameter) { return parameter.getStored() == stored; };
  bool isKnown = !stored || isa<Float8E4M3FNType>(*stored) ||
                 (isa<BlocksType>(*stored) && bucket.getQuantizedStorage());
  if (!llvm::all_of(parameters, agrees) || !isKnown)
    return bucket.emitOpError("must be stored as its parameters are: in E4M3, or only in blocks");

  for (ArrayRef<int64_t> row = bucket.getScaled(); !row.empty(); row = row.drop_front(3))
    if (row.size() < 3 || row[0] < 0 || row[1] <= row[0] ||
        row[1] > bucket.getType().getElements() || row[2] < 1)
      return bucket.emitOpError("needs scaled tensors within it, in groups that are not empty");
  return success();
}

LogicalResult BucketOp::verifySymbolUses(SymbolTableCollection &symbols) {
  SmallVector<graph::ParameterOp> parameters =
      lookupParameters(symbols.getSymbolTable((*this)->getParentOp()));
  auto belongs = [&](graph::ParameterOp parameter) {
    return parameter && parameter.getType().getElementType() == getType().getElementType() &&
           parameter.getFrozen() == parameters.front().getFrozen();
  };
  if (parameters.empty() || parameters.size() != getOffsets().size() ||
      !llvm::all_of(parameters, belongs))
    return emitOpError("needs parameters of its type, all frozen or none, and an offset for each");
  auto types = llvm::map_to_vector(parameters, [](auto parameter) { return parameter.getType(); });
  if (!liesEndToEnd(types, getOffsets(), getType()) ||
      llvm::any_of(getOffsets(), [](int64_t at) { return at % kernels::kBlockElements != 0; }))
    return emitOpError("needs its parameters at block boundaries, in order and within it");
  if (!isAllOrDistinct(getType(), Layout::Replicated) ||
      getType().getElements() % (getType().count(Layout::Replicated) * kernels::kBlockElements))
    return emitOpError("needs a replicated type that gives every rank whole blocks");
  if (llvm::any_of(parameters, [&](graph::ParameterOp parameter) {
        return std::cmp_not_equal(parameter.getParts(), getType().count(Layout::Distinct));
      }))
    return emitOpError("must be distinct on as many ranks as its parameters have parts");
  if (!getSharded() && getResidency() != Residency::Always)
    return emitOpError("must keep its weights always, since it is not sharded");
  int64_t outer = getType().getMesh().getRanks();
  for (std::optional<uint64_t> group : {getShardGroup(), getSecondaryGroup()}) {
    int64_t ranks = group.value_or(outer);
    FlatType split =
        getType().joinDistinct().replaceWithin(ranks, Layout::Replicated, Layout::Sharded);
    if (ranks > std::exchange(outer, ranks) || split.count(Layout::Sharded) != ranks)
      return emitOpError("needs nested groups that span the last axes of the mesh");
  }
  return verifyStoredType(*this, parameters);
}

/// Checks that `op` names a bucket of which `accepts` holds.
template <typename OpTy>
static LogicalResult verifyBucket(OpTy op, SymbolTableCollection &symbols, StringRef need,
                                  function_ref<bool(BucketOp)> accepts) {
  auto bucket = symbols.lookupNearestSymbolFrom<BucketOp>(op, op.getBucketAttr());
  if (!bucket || !accepts(bucket))
    return op.emitOpError("needs a bucket and ") << need;
  return success();
}

LogicalResult FetchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyBucket(*this, symbols, "its type",
                      [&](BucketOp bucket) { return bucket.getFetchedType() == getType(); });
}

LogicalResult SaveOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyBucket(*this, symbols, "its whole weights", [&](BucketOp bucket) {
    return bucket.getType().joinDistinct() == getWeights().getType();
  });
}

LogicalResult ContributeOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FlatType type = getGradient().getType();
  return verifyBucket(*this, symbols, "a partial sum of its size", [&](BucketOp bucket) {
    return type == bucket.getType()
                       .with(type.getElementType())
                       .replace(Layout::Replicated, Layout::Partial);
  });
}

LogicalResult ApplyOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FlatType type = getGradient().getType();
  return verifyBucket(*this, symbols, "a reduced gradient sharded as it is", [&](BucketOp bucket) {
    return type.on(Place::Device) == bucket.getShardType(type.getElementType());
  });
}

LogicalResult AwaitGradientOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyBucket(*this, symbols, "its gradient", [&](BucketOp bucket) {
    auto parameters = bucket.lookupParameters(symbols.getSymbolTable(bucket->getParentOp()));
    return llvm::none_of(parameters, [](auto each) { return each && each.getFrozen(); });
  });
}

LogicalResult ViewOp::verify() {
  if (!isAllOrDistinct(getSource().getType(), Layout::Replicated))
    return emitOpError("needs a whole, replicated source");
  if (!liesWithin(getType(), getOffset(), getSource().getType()) &&
      !isBlocksOf(getType(), getOffset(), getSource().getType()))
    return emitOpError("must lie within its source and have its element type");
  return success();
}

LogicalResult PackOp::verify() {
  if (!isAllOrDistinct(getType(), Layout::Partial))
    return emitOpError("must give a partial sum");
  if (!liesEndToEnd(llvm::map_to_vector(getTensors(), graph::typeOf), getOffsets(), getType()))
    return emitOpError("needs tensors of its element type, in order and within it");
  return success();
}

LogicalResult StateOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!getType().isReduced() && getRole() != Role::Feedback)
    return emitOpError("cannot hold a partial sum");
  return verifyBucket(*this, symbols, "its size", [&](BucketOp bucket) {
    return getRole() == Role::Scales || bucket.getType().getElements() == getType().getElements();
  });
}

template <typename OpTy>
static LogicalResult verifyState(OpTy op, SymbolTableCollection &symbols, FlatType type) {
  auto state = symbols.lookupNearestSymbolFrom<StateOp>(op, op.getStateAttr());
  if (!state || state.getType() != type)
    return op.emitOpError("names no state of type ") << type;
  return success();
}

LogicalResult LoadOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyState(*this, symbols, getType());
}

LogicalResult StoreOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyState(*this, symbols, getValue().getType());
}

static LogicalResult verifyCollective(Operation *op, Layout from, Layout to) {
  FlatType source = flatTypeOf(op->getOperand(0)), result = flatTypeOf(op->getResult(0));
  if (source.getElements() != result.getElements() || source.getMesh() != result.getMesh() ||
      source.getElementType() != result.getElementType() || source.getPlace() != result.getPlace())
    return op->emitOpError("may change only the layout");
  SmallVector<size_t> changed;
  bool allowed = true;
  for (auto [axis, before, after] : llvm::enumerate(source.getLayouts(), result.getLayouts())) {
    if (before == after)
      continue;
    changed.push_back(axis);
    allowed &= before == from && after == to;
  }
  if (!allowed || changed.empty() || changed.back() - changed.front() + 1 != changed.size())
    return op->emitOpError("must turn adjacent axes from ")
           << stringifyLayout(from) << " to " << stringifyLayout(to);
  return success();
}

LogicalResult AllGatherOp::verify() {
  if (FlatType source = getSource().getType();
      source.has(Layout::Distinct) && source.joinDistinct() == getType())
    return success();
  return verifyCollective(*this, Layout::Sharded, Layout::Replicated);
}
LogicalResult ReduceScatterOp::verify() {
  return verifyCollective(*this, Layout::Partial, Layout::Sharded);
}
LogicalResult AllReduceOp::verify() {
  return verifyCollective(*this, Layout::Partial, Layout::Replicated);
}
LogicalResult AllToAllOp::verify() {
  return verifyCollective(*this, Layout::Partial, Layout::Pieces);
}

LogicalResult ShardOp::verify() {
  return verifyCollective(*this, Layout::Replicated, Layout::Sharded);
}

LogicalResult CommunicateOp::verify() {
  if (getAxis() != AxisKind::Expert && getAxis() != AxisKind::Sequence)
    return emitOpError(
        "must run over 'expert' or 'sequence', or the loss would depend on the layout");

  ArrayRef<int64_t> source = graph::shapeOf(getSource()), result = getType().getShape();
  int64_t ranks = getRanks();
  int64_t gathered = getKind() == CollectiveKind::AllGather ? ranks : 1;
  int64_t scattered = getKind() == CollectiveKind::ReduceScatter ? ranks : 1;
  bool hasEqualParts = getKind() != CollectiveKind::AllToAll || source[0] % ranks == 0;
  if (source.drop_front() != result.drop_front() || source[0] * gathered != result[0] * scattered ||
      !hasEqualParts)
    return emitOpError("has shapes that do not fit its kind and its ranks");

  bool sums = getKind() == CollectiveKind::ReduceScatter || getKind() == CollectiveKind::AllReduce;
  if (sums && !isa<FloatType>(getType().getElementType()))
    return emitOpError("can sum only floats");
  return success();
}

LogicalResult MoveOp::verify() {
  Place from = getSource().getType().getPlace(), to = getType().getPlace();
  if (getSource().getType().on(to) != getType() || (from == Place::Host) == (to == Place::Host))
    return emitOpError("may change only the place, to or from the host");
  if (getEarlier() && getEarlier().getType() != getType())
    return emitOpError("may write only over a value of its own type");
  return success();
}

/// What `term` is once its pieces have been added, in the element type of `result`.
static FlatType summed(Value term, FlatType result) {
  return flatTypeOf(term).with(result.getElementType()).replace(Layout::Pieces, Layout::Sharded);
}

LogicalResult QuantizeOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!getType().isQuantized() || summed(getTerm(), getType()) != getType())
    return emitOpError("must give blocks and keep the layout, apart from adding pieces");
  int64_t rows = getRows(), columns = getColumns();
  if (rows < 1 || columns < 1 ||
      getType().getLocalElements() % (rows * columns * kernels::kBlockElements) != 0)
    return emitOpError("needs parts of whole blocks");
  if (!getFeedback())
    return success();
  auto state = symbols.lookupNearestSymbolFrom<StateOp>(*this, getFeedbackAttr());
  if (!state || state.getRole() != Role::Feedback || !state.getType().isQuantized() ||
      state.getType().with(getType().getElementType()) != getType())
    return emitOpError("names no quantised feedback state that is laid out like its result");
  return success();
}

LogicalResult SumOp::verify() {
  if (getType().isQuantized() || (getTotal() && getTotal().getType().isQuantized()))
    return emitOpError("cannot hold its total in a quantised type; use zero.quantize");
  Type element = getType().getElementType();
  if (summed(getTerm(), getType()) != getType())
    return emitOpError("must keep the layout, apart from adding pieces into shards");
  if (getTotal() && getTotal().getType().with(element) != getType())
    return emitOpError("needs a total that is laid out like its result");
  return success();
}

/// Checks what `zero.maxima` and `zero.cast` have in common.
template <typename OpTy>
static LogicalResult verifyCastOf(OpTy op, SymbolTableCollection &symbols, FlatType maxima,
                                  Layout layout) {
  int64_t places = maxima.getElements() / maxima.getMesh().getRanks(), first = op.getFirst();
  if (!maxima.getElementType().isF32() || !isAll(maxima, layout))
    return op.emitOpError("needs maxima of f32 that are ") << stringifyLayout(layout);

  return verifyBucket(
      op, symbols, "its shard, to be cast, and room for its maxima", [&](BucketOp bucket) {
        return bucket.isCast() && first >= 0 &&
               first <= places - std::ssize(bucket.getScaled()) / 3 &&
               op.getWeights().getType() == bucket.getShardType(bucket.getType().getElementType());
      });
}

LogicalResult MaximaOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (getEarlier() && getEarlier().getType() != getType())
    return emitOpError("must give the type of the earlier maxima");
  return verifyCastOf(*this, symbols, getType(), Layout::Sharded);
}

LogicalResult CastOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (getResult().getType() != getWeights().getType().with(Float8E4M3FNType::get(getContext())))
    return emitOpError("must give its weights in E4M3");
  return verifyCastOf(*this, symbols, getMaxima().getType(), Layout::Replicated);
}

static LogicalResult verifyReduced(Operation *op, ValueRange values) {
  for (Value value : values)
    if (!flatTypeOf(value).isReduced())
      return op->emitOpError("needs a reduced value, not the partial sum ") << value.getType();
  return success();
}

LogicalResult StatisticsOp::verify() {
  if (!isAll(getType(), Layout::Partial) || !getType().getElementType().isInteger(64))
    return emitOpError("must give a partial sum of i64");
  return verifyReduced(*this, getGradients());
}

LogicalResult DecideOp::verify() {
  if (!isAll(getStatistics().getType(), Layout::Replicated))
    return emitOpError("needs replicated statistics, or the ranks would decide differently");
  return success();
}

LogicalResult UpdateOp::verify() {
  if (failed(verifyReduced(*this, getGradient())))
    return failure();
  size_t buffers = momentCount(getAlgorithm()) + (getAlgorithm() != Algorithm::MuonMomentum);
  auto isF32 = [](Value value) { return flatTypeOf(value).getElementType().isF32(); };
  auto holdsMoment = [&](Value value) { return isF32(value) || flatTypeOf(value).isQuantized(); };
  size_t moments = momentCount(getAlgorithm());
  if (getState().size() != buffers || !llvm::all_of(getState().drop_back(moments), isF32) ||
      !llvm::all_of(getState().take_back(moments), holdsMoment))
    return emitOpError("needs ") << buffers
                                 << " buffers of state, in float32 or as quantised moments";

  FlatType gradient = getGradient().getType();
  auto isLikeGradient = [&](Value value) {
    return flatTypeOf(value).with(gradient.getElementType()) == gradient;
  };
  if (getNumResults() > buffers + 1 || !llvm::all_of(getUpdated(), isLikeGradient) ||
      !llvm::equal(getUpdated().take_front(buffers).getTypes(), getState().getTypes()))
    return emitOpError("must give its state and at most a copy, all laid out like the gradient");
  return success();
}

static LogicalResult verifyOwners(Operation *op, ValueRange flats, ValueRange tensors,
                                  ArrayRef<int64_t> offsets, ArrayAttr names) {
  auto types = llvm::map_to_vector(tensors.getTypes(), llvm::CastTo<OwnedType>);
  size_t parts = 0;
  for (OwnedType owned : types)
    parts += owned.getParts();
  if (tensors.empty() || !llvm::all_equal({parts, flats.size(), offsets.size(), names.size()}))
    return op->emitOpError("needs a bucket, an offset and a name for each tensor");

  llvm::DenseSet<int64_t> owners;
  int64_t ranks = parts > 0 ? flatTypeOf(flats.front()).getMesh().getRanks() : 0;
  for (size_t next = 0; OwnedType owned : types) {
    for (size_t end = next + owned.getParts(); next < end; ++next)
      if (!liesWithin(owned.getPartType(), offsets[next], flatTypeOf(flats[next])))
        return op->emitOpError("needs each tensor within its bucket and of its element type");

    if (owned.getOwner() < 0 || owned.getOwner() >= ranks ||
        !owners.insert(owned.getOwner()).second)
      return op->emitOpError("needs owners that are distinct ranks of the mesh");
  }
  return verifyReduced(op, flats);
}

LogicalResult ToOwnersOp::verify() {
  return verifyOwners(*this, getSources(), getTensors(), getOffsets(), getParameters());
}

LogicalResult FromOwnersOp::verify() {
  if (!llvm::equal(getDestinations().getTypes(), getResultTypes()) ||
      llvm::any_of(getTargets(), [&](size_t target) { return target >= getNumResults(); }))
    return emitOpError("must name its destinations and give them back");
  auto flats = llvm::map_to_vector(getTargets(), [&](int64_t i) { return getDestinations()[i]; });
  return verifyOwners(*this, flats, getTensors(), getOffsets(), getParameters());
}

LogicalResult OrthogonalizeOp::verify() {
  auto owned = dyn_cast<OwnedType>(getType());
  if (!owned || owned.getPartType().getRank() != 2)
    return emitOpError("needs a whole, reduced matrix on one owner, not ") << getType();
  return success();
}

LogicalResult OnOwnerOp::verifyRegions() {
  Type tensor = getType().getTensor();
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (getBody()->getArgumentTypes() != TypeRange(tensor) || !yield ||
      yield.getValue().getType() != tensor)
    return emitOpError("needs a body that takes and yields ") << tensor;
  for (Operation &op : getBody()->without_terminator())
    if (isa_and_present<ZeroDialect>(op.getDialect()))
      return op.emitOpError("cannot run on one rank alone");
  return success();
}
