#include "test/codegen/KernelSet.h"

#include "runtime/base/Error.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::codegen {

KernelBuilder::KernelBuilder(KernelOp kernel, uint32_t seed)
    : TensorBuilder(kernel.getLoc(), kernel.getContext()), generator(seed) {
  setInsertionPointToEnd(&kernel.getRegion().emplaceBlock());
}

Value KernelBuilder::input(Shape shape, Type element, const Numbers &numbers) {
  auto type = RankedTensorType::get(shape, element);
  for (auto [index, number] : llvm::enumerate(inputs.emplace_back(type.getNumElements())))
    number = roundTo(element, numbers[index % numbers.size()]);
  return getInsertionBlock()->addArgument(type, getLoc());
}

Value KernelBuilder::floats(Shape shape, Type element, double low, double high) {
  Numbers numbers(ShapedType::getNumElements(shape));
  for (double &number : numbers)
    number = std::uniform_real_distribution(low, high)(generator);
  return input(shape, element, numbers);
}

Value KernelBuilder::integers(Shape shape, int32_t low, int32_t high) {
  Numbers numbers(ShapedType::getNumElements(shape));
  for (double &number : numbers)
    number = draw(low, high);
  return input(shape, getI32Type(), numbers);
}

Value KernelBuilder::uniform(Shape shape, int64_t keyRows) {
  Value keys = integers({keyRows, 2}, INT32_MIN, INT32_MAX), salt = integers({1}, 0, 1000);
  return RandomOp::create(*this, RankedTensorType::get(shape, getF32Type()), keys, salt);
}

KernelSet::KernelSet() {
  context.loadDialect<GraphDialect>();
  owned = ModuleOp::create(UnknownLoc::get(&context));
}

void KernelSet::add(const std::string &name, function_ref<Outputs(KernelBuilder &)> body) {
  auto atEnd = OpBuilder::atBlockEnd(owned->getBody());
  auto kernel = KernelOp::create(atEnd, owned->getLoc(), name);
  KernelBuilder b(kernel, added.size());
  YieldOp::create(b, body(b));
  if (failed(verify(kernel)))
    fail("the test's kernel {} is not valid", name);
  added.push_back({kernel, b.inputs, interpret(kernel, b.inputs)});
}

} // namespace zerocc::codegen
