// Settles a model's range checks while compiling where it can, and adds ops that test the rest.

#include "passes/graph/Checks.h"

#include "dialects/graph/Evaluator.h"
#include "kernels/Step.h"
#include "runtime/base/Error.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// A number that is 1 if `check` fails and otherwise 0. Its ops stand right after the tensor, so
/// that they keep it in memory no longer.
static Value test(const Check &check, Interval possible) {
  Value tensor = check.tensor;
  TensorBuilder b(tensor.getLoc(), tensor.getContext());
  b.setInsertionPointAfterValue(tensor);

  Value failures = b.splat(typeOf(tensor).clone(b.getF32Type()), 0);
  if (possible.least < check.allowed.least)
    failures = b.select(b.less(tensor, check.allowed.least), 1.0, failures);
  if (possible.most > check.allowed.most)
    failures = b.select(b.less(check.allowed.most, tensor), 1.0, failures);
  if (check.exempt)
    failures = b.select(b.equal(tensor, static_cast<double>(*check.exempt)), 0.0, failures);

  for (int64_t axis : llvm::reverse(llvm::seq(typeOf(tensor).getRank())))
    failures = b.reduce(Reduction::Max, failures, axis);
  return b.reshape(failures, {1});
}

Value zerocc::addChecks(TensorBuilder &b, ModuleOp module, ArrayRef<Check> checks) {
  IntervalAnalysis intervals;
  Evaluator evaluator;
  // The layers of a model fail in the same words, and so share a number.
  llvm::MapVector<StringRef, Value> failures;
  for (const Check &check : checks) {
    Interval possible = intervals.of(check.tensor);
    if (check.allowed.contains(possible))
      continue;

    if (const Table *table = evaluator.evaluate(check.tensor)) {
      if (!llvm::all_of(table->elements, [&](double number) { return check.admits(number); }))
        fail("{}", check.problem);
      continue;
    }

    Value failed = test(check, possible), &anyFailed = failures[check.problem];
    anyFailed = anyFailed ? b.add(anyFailed, failed) : failed;
  }
  if (failures.empty())
    return {};
  kChecksAttr.set(module, b.getStrArrayAttr(llvm::to_vector(failures.keys())));

  // The first failure is reported, since the others may follow from it.
  Value verdict = b.splat(typeOf(failures.front().second), 0);
  auto number = static_cast<double>(failures.size());
  for (Value failed : llvm::reverse(failures.values()))
    verdict = b.select(b.less(0.0, failed), number-- * kernels::kFailedCheckCount, verdict);
  return verdict;
}

Value zerocc::reportVerdict(TensorBuilder &b, Value verdict, Value count) {
  return verdict ? b.select(b.less(verdict, 0.0), verdict, count) : count;
}
