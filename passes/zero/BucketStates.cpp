// Declares a bucket's states, and derives its copies from its storage.

#include "passes/zero/BucketStates.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

static void addToRole(BucketStates &states, StateOp state) {
  if (state.getRole() == Role::Master || state.getRole() == Role::Frozen)
    states.storage = state;
  else if (state.getRole() != Role::Feedback)
    (state.getRole() == Role::Copy ? states.copies : states.moments).push_back(state);
}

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
  return gatherTo(b, loadState(b, copies.empty() ? storage : copies.back()), bucket.getType(),
                  bucket);
}

void BucketStates::refresh(ImplicitLocOpBuilder &b, Value rounded) {
  for (StateOp copy : copies) {
    if (copy.getType().isQuantized())
      rounded = QuantizeOp::create(b, copy.getType(), rounded);
    rounded = gatherTo(b, rounded, copy.getType(), bucket);
    StoreOp::create(b, copy.getName(), rounded);
  }
}

Value BucketStates::loadRounded(ImplicitLocOpBuilder &b) {
  Value stored = loadState(b, storage);
  FlatType rounded = bucket.getShardType(bucket.getType().getElementType());
  return stored.getType() == rounded ? stored : SumOp::create(b, rounded, stored, Value());
}

StateTable zerocc::collectStates(ModuleOp module) {
  StateTable table;
  for (BucketOp bucket : module.getOps<BucketOp>())
    table[bucket.getName()].bucket = bucket;
  for (StateOp state : module.getOps<StateOp>())
    addToRole(table[state.getBucket()], state);
  return table;
}
