// Declares a bucket's states, and derives its copies from its storage.

#include "passes/zero/BucketStates.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

static void addToRole(BucketStates &states, StateOp state) {
  Role role = state.getRole();
  if (role == Role::Master || role == Role::Frozen)
    states.storage = state;
  else if (role == Role::Copy)
    states.copies.push_back(state);
  else if (role == Role::Scales)
    states.scales = state;
  else if (role != Role::Feedback)
    states.moments.push_back(state);
}

/// Gathers `value` into the layout of `type`, unless it is there already.
static Value gatherTo(ImplicitLocOpBuilder &b, Value value, FlatType type, BucketOp bucket) {
  if (value.getType() == type)
    return value;
  return AllGatherOp::create(b, type, value, FlatSymbolRefAttr::get(bucket.getSymNameAttr()));
}

StateOp BucketStates::declare(OpBuilder &builder, Role role, StringRef suffix, FlatType type) {
  auto state = StateOp::create(builder, bucket.getLoc(), (bucket.getName() + "." + suffix).str(),
                               role, bucket.getName(), type);
  addToRole(*this, state);
  return state;
}

Value BucketStates::fetch(ImplicitLocOpBuilder &b) {
  StateOp closest = copies.empty() ? storage : copies.back();
  return gatherTo(b, loadState(b, closest), bucket.getFetchedType(), bucket);
}

Value BucketStates::fetchToSave(ImplicitLocOpBuilder &b) {
  return bucket.isCast() ? gatherTo(b, loadRounded(b), bucket.getType(), bucket) : fetch(b);
}

void BucketStates::refresh(ImplicitLocOpBuilder &b, Value rounded) {
  // Each copy is made from the one before it.
  Value value = rounded;
  for (StateOp copy : copies) {
    if (copy.getType().isQuantized())
      value = QuantizeOp::create(b, copy.getType(), value);
    value = gatherTo(b, value, copy.getType(), bucket);
    StoreOp::create(b, copy.getName(), value);
  }
}

Value BucketStates::loadRounded(ImplicitLocOpBuilder &b) {
  Value stored = loadState(b, storage);
  FlatType rounded = bucket.getShardType(bucket.getType().getElementType());

  // A sum of one term is a conversion.
  return stored.getType() == rounded ? stored : SumOp::create(b, rounded, stored, Value());
}

void zerocc::castToFp8(ImplicitLocOpBuilder &b, ArrayRef<BucketStates *> buckets,
                       function_ref<Value(BucketStates &)> rounded) {
  if (buckets.empty())
    return;

  SmallVector<int64_t> firsts{0};
  for (BucketStates *states : buckets)
    firsts.push_back(firsts.back() + std::ssize(states->bucket.getScaledTensors()));
  AxesAttr mesh = buckets.front()->bucket.getType().getMesh();
  auto type = FlatType::get(mesh.getRanks() * firsts.back(), b.getF32Type(), mesh, Layout::Sharded);

  Value own;
  for (auto [states, first] : llvm::zip_first(buckets, firsts))
    own = MaximaOp::create(b, type, states->bucket.getName(), rounded(*states), first, own);
  Value all = AllGatherOp::create(b, type.replace(Layout::Sharded, Layout::Replicated), own,
                                  FlatSymbolRefAttr());

  for (auto [states, first] : llvm::zip_first(buckets, firsts)) {
    FlatType bytes = states->bucket.getShardType(states->bucket.getFetchedType().getElementType());
    auto cast = CastOp::create(b, bytes, states->scales.getType(), states->bucket.getName(),
                               rounded(*states), all, first);
    StoreOp::create(b, states->scales.getName(), cast.getScales());
    states->refresh(b, cast.getResult());
  }
}

StateTable zerocc::collectStates(ModuleOp module) {
  StateTable table;
  for (BucketOp bucket : module.getOps<BucketOp>())
    table[bucket.getName()].bucket = bucket;
  for (StateOp state : module.getOps<StateOp>())
    addToRole(table[state.getBucket()], state);
  return table;
}
