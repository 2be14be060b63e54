#include "dialects/sched/Access.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

/// `(name = %buffer, ...)`
static ParseResult parseNamedBuffers(OpAsmParser &parser,
                                     SmallVectorImpl<OpAsmParser::UnresolvedOperand> &buffers,
                                     ArrayAttr &names) {
  SmallVector<StringRef> parsed;
  auto parseOne = [&] {
    return failure(parser.parseKeyword(&parsed.emplace_back()) || parser.parseEqual() ||
                   parser.parseOperand(buffers.emplace_back()));
  };
  if (parser.parseCommaSeparatedList(OpAsmParser::Delimiter::Paren, parseOne))
    return failure();

  names = parser.getBuilder().getStrArrayAttr(parsed);
  return success();
}

static void printNamedBuffers(OpAsmPrinter &printer, Operation *, OperandRange buffers,
                              ArrayAttr names) {
  printer << '(';
  llvm::interleaveComma(llvm::seq(buffers.size()), printer, [&](size_t index) {
    printer << cast<StringAttr>(names[index]).strref() << " = " << buffers[index];
  });
  printer << ')';
}

#include "dialects/sched/SchedDialect.cpp.inc"
#include "dialects/sched/SchedEnums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/sched/SchedTypes.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/sched/SchedOps.cpp.inc"

void SchedDialect::initialize() {
  addTypes<EventType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/sched/SchedOps.cpp.inc"
      >();
}

int64_t sched::streamOf(Operation *op) {
  auto stream = dyn_cast_or_null<IntegerAttr>(op->getDiscardableAttr(kStreamAttr));
  return stream ? stream.getInt() : kComputeStream;
}

void sched::setStream(Operation *op, int64_t stream) {
  if (stream != kComputeStream)
    op->setDiscardableAttr(kStreamAttr, Builder(op).getI64IntegerAttr(stream));
}

bool sched::isCommand(Operation *op) {
  return isa_and_present<SchedDialect>(op->getDialect()) &&
         !isa<GlobalOp, GetOp, AllocOp, ViewOp, LoopOp, RecordOp, WaitOp>(op);
}

static bool holdsSameElements(Type lhs, Type rhs) {
  auto a = cast<ShapedType>(lhs), b = cast<ShapedType>(rhs);
  return a.getShape() == b.getShape() && a.getElementType() == b.getElementType();
}

static bool liesWithin(Value buffer, int64_t offset, int64_t bytes) {
  return offset >= 0 && bytes >= 0 && offset <= bytesOf(buffer) - bytes;
}

LogicalResult GlobalOp::verify() {
  if (getData() && !holdsSameElements(getData()->getType(), getType()))
    return emitOpError("has data of another shape or type");
  return success();
}

LogicalResult GetOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto global = symbols.lookupNearestSymbolFrom<GlobalOp>(*this, getGlobalAttr());
  if (!global || global.getType() != getType())
    return emitOpError("names no global of type ") << getType();
  return success();
}

LogicalResult ViewOp::verify() {
  if (!liesWithin(getSource(), getOffset(), bytesOf(getResult())))
    return emitOpError("reaches outside its source");
  return success();
}

LogicalResult WaitOp::verify() {
  auto record = getEvent().getDefiningOp<RecordOp>();
  if (!record || record->getBlock() != (*this)->getBlock())
    return emitOpError("needs an event that is recorded in the same block");
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<graph::KernelOp>(*this, getKernelAttr());
  if (!kernel ||
      !llvm::equal(kernel.getInputs().getTypes(), getInputs().getTypes(), holdsSameElements) ||
      !llvm::equal(kernel.getOutputs().getTypes(), getOutputs().getTypes(), holdsSameElements))
    return emitOpError("names no kernel with these inputs and results");
  return success();
}

LogicalResult CopyOp::verify() {
  auto loop = dyn_cast<LoopOp>((*this)->getParentOp());
  int64_t parts = (loop && getAdvances() ? loop.getTrips() : 1) * getGroupSize();
  if (bytesOf(getSource()) != parts * bytesOf(getDestination()))
    return emitOpError("needs a source of ") << parts * bytesOf(getDestination()) << " bytes";
  return success();
}

LogicalResult SumOp::verify() {
  int64_t elements = getOut().getType().getNumElements();
  if (elements == 0 || elementsOf(getPieces()) % elements != 0 ||
      (getAddend() && getAddend().getType().getNumElements() != elements))
    return emitOpError("needs pieces and an addend of the result's size");
  return success();
}

LogicalResult CollectiveOp::verify() {
  int64_t gathered = getKind() == CollectiveKind::AllGather ? getGroupSize() : 1;
  int64_t scattered = getKind() == CollectiveKind::ReduceScatter ? getGroupSize() : 1;
  if (bytesOf(getSource()) * gathered != bytesOf(getDestination()) * scattered ||
      getSource().getType().getElementType() != getDestination().getType().getElementType())
    return emitOpError("has buffers that do not fit its kind and group");
  return success();
}

SmallVector<ExchangeOp::Transfer> ExchangeOp::decodeTransfers() {
  SmallVector<Transfer> transfers;
  for (ArrayRef<int64_t> row = getTransfers(); row.size() >= kTransferFields;
       row = row.drop_front(kTransferFields))
    transfers.push_back({row[0], row[1], row[2], row[3], row[4], row[5], row[6]});
  return transfers;
}

LogicalResult ExchangeOp::verify() {
  auto fits = [](ValueRange buffers, size_t index, int64_t offset, int64_t bytes) {
    return index < buffers.size() && liesWithin(buffers[index], offset, bytes);
  };
  auto isValid = [&](const Transfer &t) {
    return fits(getSources(), t.source, t.sourceOffset, t.bytes) &&
           fits(getDestinations(), t.destination, t.destinationOffset, t.bytes);
  };
  if (getTransfers().size() % kTransferFields != 0 || !llvm::all_of(decodeTransfers(), isValid))
    return emitOpError("has a transfer outside its buffers");
  return success();
}
