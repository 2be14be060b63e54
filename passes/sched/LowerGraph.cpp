// Lowers the `graph` ops that fusion leaves to commands on buffers.

#include "dialects/graph/LibraryCall.h"
#include "dialects/sched/Access.h"
#include "passes/Costs.h"
#include "passes/Utilities.h"
#include "passes/sched/Lowering.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

/// The micro-batch that `index` stands for. For a loop's counter, that of the first trip.
static std::optional<int64_t> firstMicroBatch(Value index) {
  if (scf::ForOp loop = scf::getForInductionVarOwner(index))
    index = loop.getLowerBound();
  return getConstantIntValue(index);
}

/// An input is copied out of the step's batch, so that every trip of a loop finds it in one place.
LogicalResult EntryLowering::lowerInput(graph::InputOp input) {
  std::optional<int64_t> first = firstMicroBatch(input.getMicroBatch());
  if (!first)
    return failure();

  auto typeOfMicroBatches = [&](int64_t count) {
    SmallVector<int64_t> shape{count};
    llvm::append_range(shape, input.getType().getShape());
    return MemRefType::get(shape, input.getType().getElementType());
  };

  // In a loop, the copy's source advances by a micro-batch on each trip.
  auto loop = dyn_cast_or_null<LoopOp>(b.getInsertionBlock()->getParentOp());
  bool advances = loop && isa<BlockArgument>(input.getMicroBatch());

  Value batch = storage.get(globals.declare((kInputPrefix + input.getInputName()).str(),
                                            typeOfMicroBatches(accumulation)));
  Value source = storage.view(batch, *first * bytesOf(input.getResult()),
                              typeOfMicroBatches(advances ? loop.getTrips() : 1));
  CopyOp::create(b, source, storage.output(input), advances);
  return success();
}

void EntryLowering::lowerCall(graph::LibraryCall call) {
  SmallVector<graph::NamedValue> written = call.getNamedOutputs();
  for (graph::NamedValue &output : written)
    output.value = storage.output(output.value);

  // An input that the kernel updates must first be where its result goes. So must the addend of a
  // call that may be skipped, since it then stands for the result.
  StringRef updated = call.getDefinition().signature.updatesInPlace;
  if (graph::kNeedsLabelsAttr.isOn(call))
    updated = graph::kAddendInput;

  SmallVector<graph::NamedValue> read = call.getNamedInputs();
  for (graph::NamedValue &input : read) {
    input.value = storage.of(input.value);
    if (input.name == updated) {
      storage.copyUnlessInPlace(input.value, written.front().value);
      input.value = written.front().value;
    }
  }

  Value workspace;
  if (int64_t bytes = call.getWorkspaceBytes(targetOf(call->getParentOfType<ModuleOp>())))
    workspace = storage.allocate(MemRefType::get({bytes}, b.getI8Type()), Contents::Other);

  sched::CallOp::create(b, call.getKernelName(), read, written, call.getOptions(), workspace);
}

LogicalResult EntryLowering::lowerGraphOp(Operation *op) {
  auto bufferOf = [&](Value value) { return storage.of(value); };
  bool lowered = true;

  TypeSwitch<Operation *>(op)
      .Case([&](arith::ConstantOp constant) {
        // Zeros are cleared. An index only names a micro-batch, and needs no command.
        if (matchPattern(op, m_PosZeroFloat()) && isa<TensorType>(constant.getType()))
          ClearOp::create(b, storage.output(constant));
        else
          lowered = constant.getType().isIndex();
      })
      .Case([&](graph::ConstantOp constant) {
        storage.bind(constant, storage.get(globals.constant(constant.getValue())));
      })
      .Case([&](graph::SliceOp slice) {
        lowered = isView(slice);
        int64_t rowBytes = bytesOf(slice.getResult()) / slice.getType().getDimSize(0);
        if (lowered)
          storage.bind(slice, storage.view(bufferOf(slice.getInput()), slice.getStart() * rowBytes,
                                           bufferTypeOf(slice.getType())));
      })
      .Case([&](graph::LaunchOp launch) {
        LaunchOp::create(b, launch.getKernelAttr(), inputs(launch.getInputs()),
                         outputs(launch.getOutputs()));
      })
      .Case([&](graph::LibraryCall call) { lowerCall(call); })
      .Case([&](graph::InputOp input) { lowered = succeeded(lowerInput(input)); })
      .Case([&](graph::SeedOp result) {
        lowered = seed != nullptr;
        storage.bind(result, seed);
      })
      .Case([&](graph::LossOp loss) {
        std::optional<int64_t> first = firstMicroBatch(loss.getMicroBatch());
        lowered = first && statistics;
        if (lowered)
          RecordLossOp::create(b, bufferOf(loss.getSum()), bufferOf(loss.getCount()), statistics,
                               bufferOf(loss.getRouting()), bufferOf(loss.getScores()), *first);
        if (loss.getScores())
          scoreWords = worldSize * accumulation * graph::shapeOf(loss.getScores())[0];
      })
      .Case([&](graph::PhaseOp) { b.clone(*op); })
      .Default([&](Operation *) { lowered = false; });

  // A kernel or a call passes its marks on to its command.
  if (lowered && zero::kRepeatAttr.isOn(op))
    zero::kRepeatAttr.set(&b.getInsertionBlock()->back());
  if (std::optional<int64_t> labels = graph::kNeedsLabelsAttr.get(op); labels && isCompute(op))
    graph::kNeedsLabelsAttr.set(&b.getInsertionBlock()->back(), *labels);
  return success(lowered);
}
