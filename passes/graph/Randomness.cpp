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

Value zerocc::offsetTable(TensorBuilder &b, ArrayRef<int64_t> offsets) {
  SmallVector<uint32_t> words;
  for (int64_t offset : offsets)
    words.append({llvm::Lo_32(offset), llvm::Hi_32(offset)});

  auto type = RankedTensorType::get({std::ssize(offsets), 2}, b.getI32Type());
  return ConstantOp::create(b, type, DenseElementsAttr::get(type, ArrayRef(words)));
}

/// A key is where a 64-bit counter starts, so this is an addition with carry.
Value zerocc::advanceKeys(TensorBuilder &b, Value keys, Value offset) {
  auto word = [&](Value pairs, int64_t index) { return b.slice(pairs, 1, index, 1); };
  Value low = b.add(word(keys, 0), word(offset, 0)), high = b.add(word(keys, 1), word(offset, 1));

  Value carries = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, low, word(keys, 0));
  return b.concat({low, b.select(carries, b.add(high, 1.0), high)}, 1);
}
