// The plan's record for each `sched` command.

#include "compiler/emit/Commands.h"

#include "compiler/emit/Enums.h"
#include "runtime/base/Error.h"
#include "runtime/formats/Plan.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

static MemRefType typeOf(Value buffer) { return cast<MemRefType>(buffer.getType()); }

static plan::DType dtypeOf(Value buffer) {
  return buffer ? toPlan(typeOf(buffer).getElementType()) : plan::DType::F32;
}

template <typename OpTy>
static std::unique_ptr<plan::Group> groupOf(OpTy op) {
  return std::make_unique<plan::Group>(op.getGroupStride(), op.getGroupSize());
}

plan::Span zerocc::spanOf(const Extent &extent) {
  BufferInfo info(extent.buffer);
  return plan::Span(*info.offset + extent.begin, extent.end - extent.begin, toPlan(info.place));
}

CommandEmitter::CommandEmitter(ModuleOp module) : symbols(module), accesses(module) {
  DenseMap<OperationName, uint32_t> counts;
  for (Operation &op : module.getOps())
    if (auto symbol = dyn_cast<SymbolOpInterface>(op))
      indices[symbol.getNameAttr()] = counts[op.getName()]++;
}

uint32_t CommandEmitter::indexOf(Attribute symbol) const {
  return indices.at(cast<FlatSymbolRefAttr>(symbol).getAttr());
}

std::vector<uint32_t> CommandEmitter::indicesOf(ArrayAttr names) const {
  std::vector<uint32_t> result;
  for (Attribute name : names)
    result.push_back(indexOf(name));
  return result;
}

std::unique_ptr<plan::Span> CommandEmitter::span(Value buffer) const {
  return buffer ? std::make_unique<plan::Span>(spanOf(accesses.extentOf(buffer))) : nullptr;
}

plan::CommandUnion CommandEmitter::emit(Operation *op) {
  plan::CommandUnion command;
  TypeSwitch<Operation *>(op)
      .Case<LaunchOp, sched::CallOp, ClearOp, CopyOp, SumOp, QuantizeOp, BeginStepOp, RecordLossOp,
            PartialNormOp, DecideOp, UpdateOp, CollectiveOp, ExchangeOp, RecordOp, WaitOp, SaveOp>(
          [&](auto typed) { command.Set(convert(typed)); })
      .DefaultUnreachable("a sched command has no form in the plan");
  return command;
}

plan::LaunchT CommandEmitter::convert(LaunchOp op) {
  plan::LaunchT launch;
  launch.kernel = indexOf(op.getKernelAttr());
  for (Value buffer : op.getOperands())
    launch.buffers.push_back(*span(buffer));
  return launch;
}

plan::CallT CommandEmitter::convert(sched::CallOp op) {
  kernels::Call described = op.describe();
  plan::CallT call;
  call.kernel = described.kernel;
  call.workspace = span(op.getWorkspace());

  // Both lists hold the inputs and then the outputs.
  for (auto [named, buffer] : llvm::zip_first(described.operands, op.getOperands())) {
    plan::OperandT &operand = *call.operands.emplace_back(std::make_unique<plan::OperandT>());
    operand.name = named.name;
    operand.type = dtypeOf(buffer);
    operand.shape = named.shape;
    operand.span = span(buffer);
  }

  for (const auto &[name, value] : described.options) {
    plan::OptionT &option = *call.options.emplace_back(std::make_unique<plan::OptionT>());
    option.name = name;
    option.value = value;
  }
  return call;
}

plan::ClearT CommandEmitter::convert(ClearOp op) {
  plan::ClearT clear;
  clear.span = span(op.getDestination());
  return clear;
}

plan::CopyT CommandEmitter::convert(CopyOp op) {
  Extent first = accesses.extentOf(op.getSource());
  first.end = first.begin + bytesOf(op.getDestination());
  plan::CopyT copy;
  copy.source = std::make_unique<plan::Span>(spanOf(first));
  copy.destination = span(op.getDestination());
  copy.source_stride = op.getAdvances() ? copy.source->bytes() : 0;
  if (op.getGroupSize() > 1)
    copy.parts = groupOf(op);
  return copy;
}

plan::SumT CommandEmitter::sum(Value pieces, Value addend, Value out) const {
  plan::SumT sum;
  sum.pieces = span(pieces);
  sum.addend = span(addend);
  sum.out = span(out);
  sum.elements = elementsOf(out);
  sum.piece_count = elementsOf(pieces) / sum.elements;
  sum.piece_type = dtypeOf(pieces);
  sum.addend_type = dtypeOf(addend);
  sum.out_type = dtypeOf(out);
  return sum;
}

plan::SumT CommandEmitter::convert(SumOp op) {
  return sum(op.getPieces(), op.getAddend(), op.getOut());
}

plan::SumT CommandEmitter::convert(QuantizeOp op) {
  plan::SumT quantize = sum(op.getPieces(), {}, op.getOut());
  quantize.rows = op.getRows();
  quantize.columns = op.getColumns();
  quantize.feedback = span(op.getFeedback());
  quantize.state = span(op.getState());
  quantize.beta = op.getBeta().convertToFloat();
  quantize.period = op.getPeriod();
  quantize.first = op.getFirst();
  return quantize;
}

plan::BeginStepT CommandEmitter::convert(BeginStepOp op) {
  plan::BeginStepT begin;
  begin.state = span(op.getState());
  begin.expected_count = span(op.getExpectedCount());
  begin.seed = span(op.getSeed());
  begin.statistics = span(op.getStatistics());
  return begin;
}

plan::RecordLossT CommandEmitter::convert(RecordLossOp op) {
  plan::RecordLossT record;
  record.sum = span(op.getSum());
  record.count = span(op.getCount());
  record.statistics = span(op.getStatistics());
  record.routing = span(op.getRouting());
  record.scores = span(op.getScores());
  record.micro_batch = op.getMicroBatch();
  return record;
}

plan::PartialNormT CommandEmitter::convert(PartialNormOp op) {
  plan::PartialNormT norm;
  norm.gradient = span(op.getGradient());
  norm.statistics = span(op.getStatistics());
  norm.elements = elementsOf(op.getGradient());
  norm.type = dtypeOf(op.getGradient());
  norm.replicas = groupOf(op);
  return norm;
}

plan::DecideStepT CommandEmitter::convert(DecideOp op) {
  plan::DecideStepT decide;
  decide.statistics = span(op.getStatistics());
  decide.hyperparameters = span(op.getHyperparameters());
  decide.state = span(op.getState());
  decide.expected_count = span(op.getExpectedCount());
  decide.decision = span(op.getDecision());
  return decide;
}

plan::UpdateT CommandEmitter::convert(UpdateOp op) {
  ValueRange moments = op.getMoments();
  auto types = llvm::map_to_vector(moments, dtypeOf);

  plan::UpdateT update;
  update.quantized_moments = ArrayRef(types).equals({plan::DType::Signed8, plan::DType::Unsigned8});
  if (!update.quantized_moments && llvm::any_of(types, plan::isQuantized))
    fail("no kernel updates moments that are neither float32 nor those of 8-bit AdamW");

  update.algorithm = toPlan(op.getAlgorithm());
  update.gradient = span(op.getGradient());
  update.master = span(op.getMaster());
  update.first_moment = span(moments.empty() ? Value() : moments[0]);
  update.second_moment = span(moments.size() < 2 ? Value() : moments[1]);
  update.copy = span(op.getCopy());
  update.undecayed = span(op.getUndecayed());
  update.boosted = span(op.getBoosted());
  update.hyperparameters = span(op.getHyperparameters());
  update.decision = span(op.getDecision());
  update.elements = elementsOf(op.getGradient());
  update.gradient_type = dtypeOf(op.getGradient());
  update.copy_type = dtypeOf(op.getCopy());
  update.shards = groupOf(op);
  update.before = op.getBefore();
  update.after = op.getAfter();
  return update;
}

plan::CollectiveT CommandEmitter::convert(CollectiveOp op) {
  plan::CollectiveT collective;
  collective.kind = toPlan(op.getKind());
  collective.source = span(op.getSource());
  collective.destination = span(op.getDestination());
  collective.type = dtypeOf(op.getSource());
  collective.group = groupOf(op);
  if (op.getAddend())
    collective.total = plan::Total::Add;
  else if (dtypeOf(op.getDestination()) != collective.type)
    collective.total = plan::Total::Start;
  if (op.getBucket())
    collective.parameters =
        indicesOf(symbols.lookup<zero::BucketOp>(*op.getBucket()).getParameters());
  return collective;
}

plan::ExchangeT CommandEmitter::convert(ExchangeOp op) {
  auto part = [&](Value buffer, int64_t offset, int64_t bytes) {
    Extent whole = accesses.extentOf(buffer);
    return spanOf({whole.buffer, whole.begin + offset, whole.begin + offset + bytes});
  };
  plan::ExchangeT exchange;
  for (const ExchangeOp::Transfer &t : op.decodeTransfers())
    exchange.transfers.emplace_back(
        part(op.getSources()[t.source], t.sourceOffset, t.bytes),
        part(op.getDestinations()[t.destination], t.destinationOffset, t.bytes), t.sender,
        t.receiver);
  exchange.type = dtypeOf(op.getSources().front());
  exchange.parameters = indicesOf(op.getParameters());
  return exchange;
}

plan::RecordT CommandEmitter::convert(RecordOp op) {
  plan::RecordT record;
  record.event = events.size();
  events[op] = record.event;
  return record;
}

plan::WaitT CommandEmitter::convert(WaitOp op) {
  plan::WaitT wait;
  wait.event = events.at(op.getEvent());
  return wait;
}

plan::SaveT CommandEmitter::convert(SaveOp op) {
  plan::SaveT save;
  save.bucket = indexOf(op.getBucketAttr());
  save.weights = span(op.getWeights());
  save.type = dtypeOf(op.getWeights());
  return save;
}
