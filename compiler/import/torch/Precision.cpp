// Works out the types that operators compute in, and refuses values that would not fit them.

#include "compiler/import/torch/Precision.h"

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::torch {
namespace {

using Types = std::vector<const runtime::NumberType *>;

/// Below 2^24, a float32 has every whole number.
constexpr Interval kExactInFloat{1 - 0x1p24, 0x1p24 - 1};
/// The margin is for the rounding of the floats that an integer is estimated in.
constexpr Interval kFitsInteger{0x1p10 - 0x1p31, 0x1p31 - 0x1p10};

constexpr std::string_view kTooWide =
    "gives an integer past 32 bits, in which zerocc computes; keep the numbers smaller, or compute "
    "them beforehand and put them in the data";
constexpr std::string_view kInexact =
    "works on integers of 2^24 or more, for which zerocc's is not exact; keep them smaller, or "
    "convert them with .float() first if rounding does no harm";

void addTypes(Types &types, const std::vector<std::string> &names, const Graph &graph) {
  for (const std::string &name : names)
    if (auto found = graph.tensors.find(name); found != graph.tensors.end() && found->second.type)
      types.push_back(found->second.type);
}

Types operandTypes(const Node &node, const Graph &graph) {
  Types types;
  for (const Argument &argument : node.arguments)
    addTypes(types, argument.values, graph);
  return types;
}

Types resultTypes(const Node &node, const Graph &graph) {
  Types types;
  addTypes(types, node.results, graph);
  return types;
}

bool isFloat(const runtime::NumberType *type) { return type->isFloat; }
bool isFloat64(const runtime::NumberType *type) { return type->name == "F64"; }
bool isBool(const runtime::NumberType *type) { return type->name == "BOOL"; }

/// A float64 with no axis does not promote other floats: PyTorch first narrows it to their type.
bool narrowsScalars(const Node &node, const Graph &graph) {
  bool hasFloatsWithAxes = false;
  for (const Argument &argument : node.arguments)
    for (const std::string &name : argument.values) {
      auto found = graph.tensors.find(name);
      if (found == graph.tensors.end() || !found->second.type || found->second.shape.empty())
        continue;
      if (isFloat64(found->second.type))
        return false;
      hasFloatsWithAxes |= isFloat(found->second.type);
    }

  // The result of a comparison does not show in which type it was made.
  Types results = resultTypes(node, graph);
  return llvm::none_of(results, isFloat64) && (hasFloatsWithAxes || llvm::all_of(results, isFloat));
}

Value asFloats(Value tensor) {
  Scope &b = Scope::current();
  return b.convert(tensor, b.getF32Type());
}

Value magnitudeOf(Value tensor) { return Scope::current().apply<math::AbsFOp>(asFloats(tensor)); }

/// The same arithmetic on floats does not wrap around, and so tells whether `op` does.
void checkOverflow(Operation *op) {
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return;
  Scope &b = Scope::current();
  Value x = asFloats(op->getOperand(0)), y = asFloats(op->getOperand(1));
  Value estimate = isa<arith::AddIOp>(op)   ? b.add(x, y)
                   : isa<arith::SubIOp>(op) ? b.sub(x, y)
                                            : b.mul(x, y);
  b.expect(estimate, kFitsInteger, kTooWide);
}

/// For an op on floats that stand for integers. No partial sum exceeds that of the magnitudes.
void checkExact(Operation *op) {
  Scope &b = Scope::current();
  if (isa<MatmulOp>(op))
    fail("it multiplies matrices of integers; convert them with .float() first");

  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    Value largest = reduce.getKind() == Reduction::Sum
                        ? b.sum(magnitudeOf(reduce.getInput()), reduce.getAxis())
                        : reduce.getResult();
    b.expect(largest, kExactInFloat, kInexact);
  } else if (auto scatter = dyn_cast<ScatterAddOp>(op)) {
    Value start = magnitudeOf(scatter.getDestination()), terms = magnitudeOf(scatter.getUpdates());
    b.expect(ScatterAddOp::create(b, start.getType(), start, scatter.getIndices(), terms),
             kExactInFloat, kInexact);
  }
}

/// Infinity and NaN are let through: no integer is right for them in PyTorch either, and models
/// such as T5 convert them and then discard the result.
void checkConversion(Value floats) {
  Scope &b = Scope::current();
  b.expect(b.select(b.less(magnitudeOf(floats), kInfinity), floats, 0.0), kFitsInteger, kTooWide);
}

} // namespace

void refuseFloat64(const Node &node, const Graph &graph, const Operator &op) {
  Types results = resultTypes(node, graph);
  if (llvm::none_of(operandTypes(node, graph), isFloat64) && llvm::none_of(results, isFloat64))
    return;
  if (narrowsScalars(node, graph))
    return;

  constexpr std::string_view kCopies[] = {"to", "type_as", "clone", "lift_fresh_copy",
                                          "contiguous"};
  bool onlyMoves = op.aliasing == Aliasing::Always || op.aliasing == Aliasing::IfNotCopied ||
                   llvm::is_contained(kCopies, node.atenName());
  if (!onlyMoves || !llvm::all_of(results, isFloat))
    fail("it computes in float64, and zerocc has only float32; convert its operands with .float(), "
         "or compute it beforehand into a float32 buffer");
}

void checkIntegers(const Node &node, const Graph &graph, ArrayRef<Operation *> ops) {
  Types operands = operandTypes(node, graph), results = resultTypes(node, graph);
  auto integers =
      llvm::find_if(results, [](auto *type) { return !isFloat(type) && !isBool(type); });
  if (integers == results.end())
    return;

  if ((*integers)->name == "U32" || (*integers)->name == "U64")
    fail("it gives unsigned integers of 32 bits or more; convert its operands with .long() first");

  Scope &b = Scope::current();
  // Integers of 32 bits or fewer wrap around in PyTorch too.
  bool mayWrap = (*integers)->bytes <= 4;
  bool takesFloats = llvm::any_of(operands, isFloat);
  // A count of booleans past 2^24 is rounded, as a loss that divides by it would round it.
  bool countsBooleans = !operands.empty() && llvm::all_of(operands, isBool);
  for (Operation *op : ops) {
    if (!mayWrap)
      checkOverflow(op);
    if (!takesFloats && !countsBooleans)
      checkExact(op);

    if (isa<arith::DivSIOp, arith::FloorDivSIOp>(op))
      b.expect(magnitudeOf(op->getOperand(1)), {.least = 1},
               "divides an integer by 0; keep the divisor from being 0");

    if (isa<arith::FPToSIOp>(op) && !countsBooleans) {
      Value floats = op->getOperand(0);
      // Floats that the operator made itself stand for integers.
      if (llvm::is_contained(ops, floats.getDefiningOp()))
        b.expect(floats, kExactInFloat, kInexact);
      else
        checkConversion(floats);
    }
  }
}

} // namespace zerocc::torch
