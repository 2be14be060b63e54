// Works out which band of keys an attention mask shows, from its ops or else from its values.

#include "passes/graph/Masks.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// The least negative number that models write for minus infinity.
constexpr double kHiddenScore = -1e4;
constexpr int kDeepest = 64;

/// Looks through what only repeats the mask along its leading axes.
static Value beneathRepeats(Value mask) {
  while (isa_and_present<BroadcastOp, ReshapeOp>(mask.getDefiningOp())) {
    Value input = mask.getDefiningOp()->getOperand(0);
    if (shapeOf(input).take_back(2) != shapeOf(mask).take_back(2))
      break;
    mask = input;
  }
  return mask;
}

static bool variesOnlyInMatrix(const Table &table) {
  return std::ssize(table.elements) == llvm::product_of(ArrayRef(table.shape).take_back(2));
}

/// Compares every element with the band that the first row and the first column suggest.
static std::optional<Band> ofTable(const Table *table, ArrayRef<int64_t> shape,
                                   function_ref<bool(double)> isVisible) {
  if (!table || !variesOnlyInMatrix(*table))
    return {};
  if (llvm::all_of(table->elements, isVisible))
    return Band();
  if (ArrayRef(table->shape).take_back(2) != shape.take_back(2))
    return {};
  int64_t queries = shape.end()[-2], keys = shape.back();
  auto sees = [&](int64_t i, int64_t j) { return isVisible(table->elements[i * keys + j]); };
  Band band{0, 0};
  while (1 - band.nearest < keys && sees(0, 1 - band.nearest))
    --band.nearest;
  while (band.farthest + 1 < queries && sees(band.farthest + 1, 0))
    ++band.farthest;
  for (int64_t i = 0; i < queries; ++i)
    for (int64_t j = 0; j < keys; ++j)
      if (sees(i, j) != (i - j >= band.nearest && i - j <= band.farthest))
        return {};
  return band;
}

/// The first element of a table that counts up along one axis, from the last, and along no other.
static std::optional<int64_t> startOfCount(const Table *table, int axis) {
  if (!table || table->shape.size() < 2 || table->elements.size() < 2 ||
      table->shape.end()[axis] != std::ssize(table->elements))
    return {};
  for (auto [index, element] : llvm::enumerate(table->elements))
    if (element != table->elements[0] + static_cast<double>(index))
      return {};
  return static_cast<int64_t>(table->elements[0]);
}

/// A comparison of the queries' positions with the keys' needs no table, however long the rows.
std::optional<Band> MaskReader::ofComparison(arith::CmpIOp compare, bool visible) {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate =
      visible ? compare.getPredicate() : arith::invertPredicate(compare.getPredicate());
  Value low = compare.getLhs(), high = compare.getRhs();
  if (predicate == sgt || predicate == sge)
    std::swap(low, high);
  else if (predicate != slt && predicate != sle)
    return {};
  int64_t gap = predicate == slt || predicate == sgt;
  for (int axis : {-1, -2}) {
    std::optional<int64_t> first = startOfCount(evaluator.evaluate(low), axis);
    std::optional<int64_t> second = startOfCount(evaluator.evaluate(high), -3 - axis);
    if (first && second)
      return axis == -1 ? Band{.nearest = *first - *second + gap}
                        : Band{.farthest = *second - *first - gap};
  }
  return {};
}

std::optional<Band> MaskReader::readCondition(Value mask, bool visible) {
  Operation *op = mask.getDefiningOp();
  if (isa_and_present<arith::XOrIOp>(op) && splatOf(op->getOperand(1)) == 1)
    return ofCondition(op->getOperand(0), !visible);
  if (visible ? isa_and_present<arith::AndIOp>(op) : isa_and_present<arith::OrIOp>(op)) {
    std::optional<Band> first = ofCondition(op->getOperand(0), visible);
    std::optional<Band> second = ofCondition(op->getOperand(1), visible);
    if (first && second)
      return *first & *second;
  }
  if (auto compare = dyn_cast_if_present<arith::CmpIOp>(op))
    if (std::optional<Band> band = ofComparison(compare, visible))
      return band;
  return ofTable(evaluator.evaluate(mask), shapeOf(mask),
                 [&](double element) { return (element != 0) == visible; });
}

std::optional<Band> MaskReader::ofCondition(Value mask, bool visible) {
  mask = beneathRepeats(mask);
  if (auto found = conditions.find({mask, visible}); found != conditions.end())
    return found->second;
  ++depth;
  std::optional<Band> band = depth < kDeepest ? readCondition(mask, visible) : std::nullopt;
  --depth;
  return conditions[{mask, visible}] = band;
}

bool MaskReader::hides(Value filler, double scale) {
  const Table *table = evaluator.evaluate(filler);
  return table && table->elements.size() == 1 && table->elements[0] * scale <= kHiddenScore;
}

std::optional<Band> MaskReader::ofBias(Value mask, double scale) {
  mask = beneathRepeats(mask);
  if (auto select = mask.getDefiningOp<arith::SelectOp>())
    for (bool visible : {true, false}) {
      const Table *added = evaluator.evaluate(select->getOperand(visible ? 1 : 2));
      if (added && added->elements == std::vector{0.0} &&
          hides(select->getOperand(visible ? 2 : 1), scale))
        return ofCondition(select.getCondition(), visible);
    }
  const Table *table = evaluator.evaluate(mask);
  auto isPlain = [&](double bias) { return bias == 0 || bias * scale <= kHiddenScore; };
  if (!table || !llvm::all_of(table->elements, isPlain))
    return {};
  return ofTable(table, shapeOf(mask), [](double bias) { return bias == 0; });
}
