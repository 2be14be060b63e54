// Simplifies and emits the index expressions of generated kernels.

#include "passes/codegen/Index.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;

namespace zerocc::codegen {

Value indexConstant(ImplicitLocOpBuilder &b, int64_t number) {
  return arith::ConstantIndexOp::create(b, number);
}

Index Index::operator+(const Index &other) const {
  Index sum = *this;
  sum.constant += other.constant;
  for (auto [atom, coefficient] : other.coefficients)
    sum.coefficients[atom] += coefficient;
  return sum;
}

Index Index::operator*(int64_t factor) const {
  Index product = *this;
  product.constant *= factor;
  for (int64_t &coefficient : llvm::make_second_range(product.coefficients))
    coefficient *= factor;
  return product;
}

int64_t Index::commonDivisor(int64_t number) const {
  for (int64_t coefficient : llvm::make_second_range(coefficients))
    number = std::gcd(number, coefficient);
  return std::gcd(number, constant);
}

/// Sorts the terms by whether `divisor` divides them. The remainder may still reach `divisor`.
static Division splitTerms(const Index &index, int64_t divisor) {
  Division split{{index.constant / divisor}, {index.constant % divisor}};
  for (auto [atom, coefficient] : index.coefficients) {
    if (coefficient % divisor == 0)
      split.quotient.coefficients[atom] = coefficient / divisor;
    else
      split.remainder.coefficients[atom] = coefficient;
  }
  return split;
}

Index IndexSpace::intern(const Atom &atom) {
  if (atom.max == 0)
    return {};
  size_t position = llvm::find(atoms, atom) - atoms.begin();
  if (position == atoms.size())
    atoms.push_back(atom);
  return {.coefficients = {{position, 1}}};
}

Index IndexSpace::variable(Value value, int64_t max) {
  return intern({.kind = Atom::Variable, .max = max, .value = value});
}

Index IndexSpace::clamp(const Index &index, int64_t first, int64_t count) {
  if (index.constant >= first && max(index) < first + count)
    return index + -first;
  return intern({.kind = Atom::Clamp, .max = count - 1, .operand = index, .number = first});
}

Division IndexSpace::divide(const Index &index, int64_t divisor) {
  auto [whole, rest] = splitTerms(index, divisor);
  if (max(rest) < divisor)
    return {whole, rest};

  // Write the rest as unit * coarse + fine, with fine < unit and the largest unit that divides the
  // divisor. Only the coarse part then needs dividing, and the fine part keeps its form.
  auto strides = llvm::to_vector(llvm::make_second_range(rest.coefficients));
  llvm::sort(strides, std::greater());
  int64_t unit = divisor;
  for (int64_t stride : strides) {
    unit = std::gcd(unit, stride);
    if (max(splitTerms(rest, unit).remainder) < unit)
      break;
  }
  auto [coarse, fine] = splitTerms(rest, unit);
  int64_t units = divisor / unit;
  Index quotient = intern({Atom::Quotient, max(coarse) / units, {}, coarse, units});
  Index remainder = intern({Atom::Remainder, units - 1, {}, coarse, units});
  return {whole + quotient, remainder * unit + fine};
}

SmallVector<Index> IndexSpace::delinearize(Index offset, ArrayRef<int64_t> shape) {
  SmallVector<Index> indices(shape.size());
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    Division division = divide(offset, shape[axis]);
    indices[axis] = division.remainder;
    offset = division.quotient;
  }
  indices.front() = offset;
  return indices;
}

Index IndexSpace::linearize(ArrayRef<Index> indices, ArrayRef<int64_t> shape) const {
  Index offset;
  for (auto [index, length] : llvm::zip_equal(indices, shape))
    offset = rejoin(offset * length + index);
  return offset;
}

Index IndexSpace::rejoin(Index index) const {
  for (auto [low, lowStride] : index.coefficients) {
    for (auto [high, highStride] : index.coefficients) {
      const Atom &remainder = atoms[low], &quotient = atoms[high];
      if (remainder.kind != Atom::Remainder || quotient.kind != Atom::Quotient ||
          remainder.operand != quotient.operand || remainder.number != quotient.number ||
          highStride != lowStride * quotient.number)
        continue;
      index.coefficients.erase(low);
      index.coefficients.erase(high);
      return rejoin(index + quotient.operand * lowStride);
    }
  }
  return index;
}

int64_t IndexSpace::max(const Index &index) const {
  int64_t most = index.constant;
  for (auto [atom, coefficient] : index.coefficients)
    most += coefficient * atoms[atom].max;
  return most;
}

bool IndexSpace::variesIn(const Index &index, Block *block) const {
  return llvm::any_of(llvm::make_first_range(index.coefficients), [&](size_t atom) {
    Value value = atoms[atom].value;
    return value ? value.getParentBlock() == block : variesIn(atoms[atom].operand, block);
  });
}

Value IndexSpace::emit(ImplicitLocOpBuilder &b, const Index &index) const {
  Value sum = indexConstant(b, index.constant);
  for (auto [atom, coefficient] : index.coefficients) {
    Value value = emit(b, atoms[atom]);
    Value term = arith::MulIOp::create(b, value, indexConstant(b, coefficient));
    sum = arith::AddIOp::create(b, sum, term);
  }
  return sum;
}

Value IndexSpace::emit(ImplicitLocOpBuilder &b, const Atom &atom) const {
  if (atom.kind == Atom::Variable)
    return atom.value.getType().isIndex()
               ? atom.value
               : arith::IndexCastUIOp::create(b, b.getIndexType(), atom.value);
  Value operand = emit(b, atom.operand), number = indexConstant(b, atom.number);
  if (atom.kind == Atom::Quotient)
    return arith::DivUIOp::create(b, operand, number);
  if (atom.kind == Atom::Remainder)
    return arith::RemUIOp::create(b, operand, number);
  // An index below the range wraps around, and is held at the top like one above it.
  Value shifted = arith::SubIOp::create(b, operand, number);
  return arith::MinUIOp::create(b, shifted, indexConstant(b, atom.max));
}

} // namespace zerocc::codegen
