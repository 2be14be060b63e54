// Gives random ops their salts, removes them, and moves their keys along a row.

#include "passes/graph/Randomness.h"

#include "passes/Utilities.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

void zerocc::assignSalts(func::FuncOp function) {
  if (kSaltedAttr.isOn(function))
    return;
  kSaltedAttr.set(function);

  uint32_t salt = 0;
  function.walk([&](Operation *op) {
    if (auto dropout = dyn_cast<DropoutOp>(op))
      dropout.setSalt(++salt);
    else if (auto noise = dyn_cast<NoiseOp>(op))
      noise.setSalt(++salt);
    else if (auto attention = dyn_cast<AttentionOp>(op); attention && attention.getKeys())
      attention.setSalt(++salt);
  });
}

void zerocc::removeRandomness(func::FuncOp function) {
  function.walk([](DropoutOp dropout) { dropout.replaceAllUsesWith(dropout.getInput()); });
  function.walk([](NoiseOp noise) { noise.replaceAllUsesWith(noise.getInput()); });
  function.walk([](AttentionOp attention) {
    attention.setDropout(APFloat(0.0F));
    attention.getKeysMutable().clear();
  });
  eraseDeadOps(function.front());
}

namespace {

/// A key is where a 64-bit counter starts. Offsets are numbers in the kernels and no table, since
/// the plans of shorter rows can add no table to that of the longest.
struct Counters {
  Counters(TensorBuilder &b, Value keys)
      : b(b), low(b.slice(keys, 1, 0, 1)), high(b.slice(keys, 1, 1, 1)) {}

  /// Only where `condition` holds, if there is one.
  void add(int64_t offset, Value condition = {}) {
    auto word = [&](uint32_t bits) {
      Value number = b.splat(typeOf(low), static_cast<int32_t>(bits));
      return condition ? b.select(condition, number, 0.0) : number;
    };
    Value sum = b.add(low, word(llvm::Lo_32(offset)));
    high = b.add(high, word(llvm::Hi_32(offset)));

    Value carries = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, sum, low);
    high = b.select(carries, b.add(high, 1.0), high);
    low = sum;
  }

  Value keys() const { return b.concat({low, high}, 1); }

  TensorBuilder &b;
  Value low, high;
};

} // namespace

Value zerocc::advanceKeys(TensorBuilder &b, Value keys, int64_t offset) {
  Counters counters(b, keys);
  counters.add(offset);
  return counters.keys();
}

Value zerocc::advanceKeys(TensorBuilder &b, Value keys, int64_t stride, Value index,
                          int64_t count) {
  Counters counters(b, keys);
  for (int64_t bit = 1; bit < count; bit *= 2) {
    Value masked =
        arith::AndIOp::create(b, index, b.splat(typeOf(index), static_cast<double>(bit)));
    counters.add(bit * stride, b.less(0.0, masked));
  }
  return counters.keys();
}
