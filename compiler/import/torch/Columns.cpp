// Reads a model's data inputs, and finds the bounds that their values must keep.

#include "compiler/import/torch/Columns.h"

#include "compiler/import/torch/Call.h"
#include "dialects/graph/Evaluator.h"
#include "runtime/base/Error.h"
#include "runtime/formats/TokenColumns.h"

#include <fmt/format.h>

#include <numeric>

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::torch {

/// Each element of a row is followed as a number of its own, which no index can be.
constexpr int64_t kCodesPerColumn = int64_t{1} << 32, kMostBoundedElements = int64_t{1} << 22;

Columns::Columns(const Program &program, const std::string &file) : program(program) {
  for (const Input &input : program.inputs) {
    if (input.role != Input::Data || !input.isUsed)
      continue;
    const TensorMeta &meta = program.graph.tensors.at(input.value);
    if (meta.type == nullptr || meta.shape.empty() || meta.elements() == 0 ||
        (rowCount != 0 && meta.shape[0] != rowCount))
      fail("{}: the input '{}' has shape [{}], but each must hold real numbers, with a first axis "
           "that counts the {}rows of a micro-batch; put the rows first, or make it a buffer",
           file, input.name, fmt::join(meta.shape, ", "),
           rowCount == 0 ? "" : fmt::format("{} ", rowCount));
    rowCount = meta.shape[0];
  }
  if (rowCount == 0)
    fail("{}: the loss depends on no input; make `forward` take its data as tensors", file);
}

Tensor Columns::read(const Input &input) {
  Scope &b = Scope::current();
  const TensorMeta &meta = program.graph.tensors.at(input.value);
  Kind kind = Call::kindOf(meta);
  Column &column = all.emplace_back();
  column.argument =
      b.getBlock()->addArgument(b.typeFor(meta.shape, std::max(kind, Kind::Integer)), b.getLoc());
  column.description.name = input.name;
  column.description.shape.assign(meta.shape.begin() + 1, meta.shape.end());
  column.description.type = kind == Kind::Float ? plan::DType::F32 : plan::DType::I32;
  return cast(Scope::tensorOf(column.argument, meta.shape), kind);
}

/// Whether `indices` has elements of inputs and of constants, moved but not changed.
static bool isMovedInput(Value indices) {
  SetVector<Value> sources;
  sources.insert(indices);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (isa_and_present<ReshapeOp, TransposeOp, SliceOp, ConcatOp, BroadcastOp>(op))
      sources.insert_range(op->getOperands());
    else if (op && op->getNumOperands() > 0)
      return false;
  }
  return llvm::any_of(sources, llvm::IsaPred<BlockArgument>);
}

static void narrow(plan::ColumnT &column, int64_t element, const Check &use) {
  // Until an element has a use, any value will do, and so the ignored one too.
  if (column.bounds.empty())
    column.bounds.assign(elementsOf(column.shape), plan::Bounds(INT32_MIN, INT32_MAX, true));
  plan::Bounds &bounds = column.bounds[element];
  Interval allowed = use.allowed;
  bool allowsIgnored =
      use.exempt == column.ignored || (allowed.contains(column.ignored) && allowed.least >= 0);
  bounds = {static_cast<int32_t>(std::clamp<double>(allowed.least, bounds.least(), INT32_MAX)),
            static_cast<int32_t>(std::clamp<double>(allowed.most, INT32_MIN, bounds.most())),
            bounds.ignorable() && allowsIgnored};
}

/// Whether any data for `column` is sure to pass `use`. Tensors are checked against the bounds.
/// Rows of tokens are checked only against the vocabulary, and are padded with the ignored label.
static bool isSettledByData(const plan::ColumnT &column, const Check &use) {
  std::optional<runtime::TokenColumn> kind = runtime::tokenColumnNamed(column.name);
  return !kind || kind == runtime::TokenColumn::InputIds ||
         (kind == runtime::TokenColumn::Labels && use.exempt == column.ignored);
}

/// Narrows the bounds of the elements that `codes` stands for, and returns whether `use` then
/// holds.
bool Columns::applyBounds(const Check &use, ArrayRef<double> codes) {
  bool isSettled = true;
  for (double number : codes) {
    auto code = static_cast<int64_t>(number);
    if (code < kCodesPerColumn) {
      isSettled &= use.admits(number);
      continue;
    }
    plan::ColumnT &column = all[code / kCodesPerColumn - 1].description;
    if (use.exempt && column.bounds.empty())
      column.ignored = static_cast<int32_t>(*use.exempt);
    narrow(column, code % kCodesPerColumn, use);
    isSettled &= isSettledByData(column, use);
  }
  return isSettled;
}

std::vector<Check> Columns::findBounds(std::vector<Check> uses) {
  Evaluator evaluator;
  for (auto [index, column] : llvm::enumerate(all)) {
    int64_t elements = elementsOf(column.description.shape);
    if (column.description.type != plan::DType::I32 || elements > kMostBoundedElements)
      continue;
    Table codes{llvm::to_vector(shapeOf(column.argument)), std::vector<double>(elements)};
    codes.shape[0] = 1;
    std::iota(codes.elements.begin(), codes.elements.end(), (index + 1) * kCodesPerColumn);
    evaluator.bind(column.argument, std::move(codes));
  }

  // Losses first, since they say which label is ignored.
  std::ranges::sort(uses, std::greater(), &Check::exempt);
  std::vector<Check> unsettled;
  for (const Check &use : uses) {
    const Table *codes = isMovedInput(use.tensor) ? evaluator.evaluate(use.tensor) : nullptr;
    if (!codes || !applyBounds(use, codes->elements))
      unsettled.push_back(use);
  }
  return unsettled;
}

} // namespace zerocc::torch
