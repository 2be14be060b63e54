// Declares inputs, records and constants as `sched.global` ops.

#include "passes/sched/Globals.h"

#include "passes/Aliasing.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

GlobalOp Globals::declare(StringRef name, MemRefType type) {
  if (GlobalOp known = lookup(name))
    return known;

  auto module = cast<ModuleOp>(symbols.getOp());
  OpBuilder builder(module.getContext());
  auto global = GlobalOp::create(builder, module.getLoc(), name, Contents::Other, type, /*data=*/{},
                                 /*derived=*/false, /*host=*/false, /*offset=*/IntegerAttr());
  symbols.insert(global, module.getBody()->begin());
  return global;
}

GlobalOp Globals::constant(ElementsAttr data) {
  GlobalOp &global = constants[data];
  if (!global) {
    global = declare("constant." + std::to_string(constants.size()), bufferTypeOf(data.getType()));
    global.setDataAttr(data);
  }
  return global;
}
