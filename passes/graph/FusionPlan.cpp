// Chooses what fusion stores, then puts stored values with the same rows into one kernel.

#include "passes/graph/FusionPlan.h"

#include "passes/Utilities.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// The time to compile a kernel grows faster than its size, so long chains are cut: these bound the
/// depth of one value, and of all that share a kernel.
constexpr int64_t kValueDepth = 64, kGroupDepth = 256;

static int64_t elementsOf(Value value) { return typeOf(value).getNumElements(); }
static ArrayRef<int64_t> rowsOf(Value value) { return shapeOf(value).drop_back(); }

/// Whether a kernel reads `value` no slower than it would read a stored copy of it.
static bool isFree(Value value, function_ref<bool(Value)> isInMemory) {
  Operation *op = value.getDefiningOp();
  if (isInMemory(value) || isa<arith::ConstantOp, IotaOp>(op))
    return true;
  return isa<arith::ExtFOp, arith::SIToFPOp, ReshapeOp, SliceOp, BroadcastOp>(op) &&
         isFree(op->getOperand(0), isInMemory);
}

static bool keepsRows(Operation *op, Value operand) {
  if (isa<GatherOp, RandomOp, TransposeOp>(op))
    return false;
  return rowsOf(operand) == rowsOf(op->getResult(0));
}

static Value beneathViews(Value value, const FusionPlan &plan) {
  for (Operation *op; (op = value.getDefiningOp()) && isView(op) && !plan.isComputed(op);)
    value = op->getOperand(0);
  return value;
}

FusionPlan::FusionPlan(Block &block) {
  findComputedOps(block);
  chooseStoredValues(block);
  formGroups(block);
  mergeSiblings();
}

void FusionPlan::findComputedOps(Block &block) {
  for (Operation &op : block) {
    // Moving what is already in memory needs no kernel; a reshape that mixes up the columns would
    // keep a kernel from using vectors.
    bool movesMemory =
        (isView(&op) || isRowConcat(&op)) && llvm::none_of(op.getOperands(), [&](Value operand) {
          return isComputed(operand.getDefiningOp());
        });
    bool changesColumns = isa<ReshapeOp>(op) && isView(&op) &&
                          shapeOf(op.getOperand(0)).back() != shapeOf(op.getResult(0)).back();
    bool isWrittenInPlace = joinsTiles(&op) && isRowConcat(&op);
    if (isFusable(&op) && !movesMemory && !changesColumns && !isWrittenInPlace)
      computed.insert(&op);
  }
  for (Operation &op : llvm::reverse(block)) {
    if (isComputed(&op))
      continue;
    for (Value operand : op.getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (!isComputed(producer))
        continue;
      if (isView(producer)) {
        computed.erase(producer);
      } else if (!isZeros(producer)) {
        stored.insert(operand);
        escaping.insert(operand);
      }
    }
  }
}

void FusionPlan::store(Value value) {
  if (auto widen = value.getDefiningOp<arith::ExtFOp>())
    value = widen.getIn();
  if (!isInMemory(value) && !elementTypeOf(value).isInteger(1))
    stored.insert(value);
}

/// The longest chain of ops from memory to the result. An op that moves elements doubles it, since
/// a kernel that reads a value in two places computes it twice.
int64_t FusionPlan::measureDepth(Operation *op) const {
  int64_t deepest = 0;
  for (Value operand : op->getOperands())
    deepest = std::max(deepest, isInMemory(operand) ? 0 : depths.lookup(operand));
  return 1 + (isa<SliceOp, ConcatOp, TransposeOp>(op) ? 2 * deepest : deepest);
}

void FusionPlan::chooseStoredValues(Block &block) {
  for (Operation &op : block) {
    if (!isComputed(&op))
      continue;
    if (isa<BroadcastOp, GatherOp, RandomOp>(op) &&
        !isFree(op.getOperand(0), [&](Value value) { return isInMemory(value); }))
      store(op.getOperand(0));

    Value result = op.getResult(0);
    depths[result] = measureDepth(&op);
    if (isa<ReduceOp>(op) || depths[result] >= kValueDepth) {
      stored.insert(result);
    } else if (!result.hasOneUse() && 2 * countLoads(result) > 3 * elementsOf(result)) {
      // Small operands, such as a row's statistics, do not tip the balance.
      store(result);
    }
  }
}

int64_t FusionPlan::countLoads(Value value) const {
  auto inMemory = [&](Value each) { return isInMemory(each); };
  SetVector<Value> reached;
  reached.insert(value);

  int64_t loads = 0;
  for (size_t i = 0; i < reached.size(); ++i) {
    // A slice loads only its own part of what is in memory.
    Value current = reached[i];
    bool isPart = current.getDefiningOp<SliceOp>() && isFree(current, inMemory);
    if (isPart || (i > 0 && isInMemory(current)))
      loads += elementsOf(current);
    else
      reached.insert_range(current.getDefiningOp()->getOperands());
  }
  return loads;
}

void FusionPlan::forEachInput(Value value, function_ref<void(Value, bool)> visit) const {
  llvm::SetVector<std::pair<Value, unsigned>> reached;
  reached.insert({value, true});
  for (size_t i = 0; i < reached.size(); ++i) {
    auto [current, sameRow] = reached[i];
    if (i > 0 && isInMemory(current)) {
      visit(current, sameRow);
      continue;
    }
    Operation *op = current.getDefiningOp();
    for (Value operand : op->getOperands())
      reached.insert({operand, sameRow && keepsRows(op, operand)});
  }
}

void FusionPlan::formGroups(Block &block) {
  size_t firstOpen = 0, firstOfPhase = 0;
  for (Operation &op : block) {
    if (isComputed(&op)) {
      if (stored.contains(op.getResult(0)))
        addToGroup(op.getResult(0), firstOfPhase, firstOpen);
    } else if (!isSource(&op) && !isa<GradientOp>(op)) {
      for (; firstOpen < groups.size(); ++firstOpen)
        groups[firstOpen].before = &op;
      if (isa<PhaseOp>(op))
        firstOfPhase = firstOpen;
    }
  }
}

bool FusionPlan::savesAStore(const Group &group, Value value, ArrayRef<Value> inputs) const {
  auto isReady = [&](Value input) {
    Operation *op = input.getDefiningOp();
    return !op || op->getBlock() != group.before->getBlock() || op->isBeforeInBlock(group.before);
  };
  return llvm::all_of(inputs, isReady) && llvm::any_of(inputs, [&](Value input) {
           return group.values.contains(input) && !escapes(input) &&
                  elementsOf(input) >= elementsOf(value);
         });
}

void FusionPlan::addToGroup(Value value, size_t firstOfPhase, size_t firstOpen) {
  SmallVector<Value> inputs;
  size_t earliest = firstOfPhase;
  forEachInput(value, [&](Value input, bool sameRow) {
    inputs.push_back(input);
    Value source = beneathViews(input, *this);
    if (auto producer = groupOf.find(source); producer != groupOf.end())
      earliest = std::max(earliest, producer->second + !(sameRow && source == input));
  });

  auto gains = [&](const Group &group) {
    return group.depth < kGroupDepth && rowsOf(group.values.front()) == rowsOf(value) &&
           llvm::any_of(
               inputs,
               [&](Value input) {
                 return group.values.contains(input) ||
                        (group.inputs.contains(input) && elementsOf(input) >= elementsOf(value));
               });
  };
  if (earliest < firstOpen &&
      !(gains(groups[earliest]) && savesAStore(groups[earliest], value, inputs)))
    earliest = firstOpen;
  size_t index = std::find_if(groups.begin() + earliest, groups.end(), gains) - groups.begin();
  Group &group = index < groups.size() ? groups[index] : groups.emplace_back();
  for (Value input : inputs)
    if (!group.values.contains(input)) {
      group.inputs.insert(input);
      escaping.insert(input);
    }
  group.values.insert(value);
  group.depth += depths.lookup(value);
  groupOf[value] = index;
}

bool FusionPlan::isSibling(const Group &group, const Group &later) const {
  ArrayRef<int64_t> shape = shapeOf(group.values.front()), other = shapeOf(later.values.front());
  if (group.before != later.before || shape.size() < 3 || shape.size() != other.size() ||
      shape.drop_back(2) != other.drop_back(2) || group.depth + later.depth > kGroupDepth)
    return false;

  auto isReduction = [](Value value) { return value.getDefiningOp<ReduceOp>() != nullptr; };
  auto isOwn = [&](Value input) { return group.values.contains(beneathViews(input, *this)); };
  auto isShared = [&](Value input) {
    return group.inputs.contains(input) && elementsOf(input) >= elementsOf(later.values.front());
  };
  return llvm::none_of(group.values, isReduction) && llvm::none_of(later.values, isReduction) &&
         llvm::none_of(later.inputs, isOwn) && llvm::any_of(later.inputs, isShared);
}

void FusionPlan::mergeSiblings() {
  SmallVector<Group, 0> merged;
  for (Group &group : groups) {
    if (merged.empty() || !isSibling(merged.back(), group)) {
      merged.push_back(std::move(group));
      continue;
    }

    merged.back().values.insert_range(group.values);
    merged.back().inputs.insert_range(group.inputs);
    merged.back().depth += group.depth;
  }
  groups = std::move(merged);
}
