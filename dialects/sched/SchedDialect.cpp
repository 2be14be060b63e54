// Registers the `sched` dialect, and verifies its ops and attributes.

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
#define GET_ATTRDEF_CLASSES
#include "dialects/sched/SchedAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/sched/SchedTypes.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/sched/SchedOps.cpp.inc"

void SchedDialect::initialize() {
  addAttributes<MemoryAttr, PredictionAttr, StreamAttr>();
  addTypes<EventType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/sched/SchedOps.cpp.inc"
      >();
}

LogicalResult SchedDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  auto array = dyn_cast<DenseArrayAttr>(attribute.getValue());
  auto hasSize = [&](int64_t size) { return array && array.size() == size; };

  return AttributeVerifier(op, attribute)
      .allow(kStreamAttr, isIssued(op), "a #sched.stream on a command, a record or a wait")
      .allow(kRankAttr, isCommand(op), "a rank on a command")
      .allow(kHostAttr, isCommand(op), "a mark on a command")
      .allow(kTimeAttr, isIssued(op) && hasSize(2), "a start and a duration on what a stream runs")
      .allow(kLiveAttr, isCommand(op) && hasSize(kContentsCount),
             "the bytes of each kind of contents, on a command")
      .allow(kBucketAttr, isa<GlobalOp>(op), "a symbol on a global")
      .allow(kRowLengthAttr, isa<ModuleOp, func::FuncOp>(op), "a length on a module or a function")
      .allow(kMemoryAttr, isa<ModuleOp>(op), "a #sched.memory on a module")
      .allow(kPredictionAttr, isa<ModuleOp>(op), "a #sched.prediction on a module")
      .verify();
}

LogicalResult MemoryAttr::verify(function_ref<InFlightDiagnostic()> emitError, int64_t, int64_t,
                                 int64_t, int64_t, DictionaryAttr peak) {
  for (NamedAttribute use : peak)
    if (!symbolizeContents(use.getName().getValue()) || !llvm::isa<IntegerAttr>(use.getValue()))
      return emitError() << "'peak' must give bytes for kinds of contents, not " << use.getName();
  return success();
}

int64_t MemoryAttr::getArenaBytes(zero::Place place) const {
  if (place == zero::Place::Device)
    return getDevice();
  return place == zero::Place::Host ? getHost() : getDisk();
}

Stream sched::streamOf(Operation *op) {
  StreamAttr stream = kStreamAttr.get(op);
  return stream ? stream.getValue() : Stream::Compute;
}

void sched::setStream(Operation *op, Stream stream) {
  if (stream != Stream::Compute)
    kStreamAttr.set(op, StreamAttr::get(op->getContext(), stream));
}

bool sched::isCommand(Operation *op) {
  return isa_and_present<SchedDialect>(op->getDialect()) &&
         !isa<GlobalOp, GetOp, AllocOp, ViewOp, LoopOp, AwaitOp, RecordOp, WaitOp>(op);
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
  int64_t gathered = getKind() == zero::CollectiveKind::AllGather ? getGroupSize() : 1;
  int64_t scattered = getKind() == zero::CollectiveKind::ReduceScatter ? getGroupSize() : 1;
  Type from = getSource().getType().getElementType(),
       to = getDestination().getType().getElementType();
  bool makesTotal =
      getKind() == zero::CollectiveKind::ReduceScatter && isa<FloatType>(from) && to.isF32();

  if (elementsOf(getSource()) * gathered != elementsOf(getDestination()) * scattered ||
      (from != to && !makesTotal))
    return emitOpError("has buffers that do not fit its kind and group");
  if (getAddend() && !(makesTotal && getAddend() == getDestination()))
    return emitOpError("can add only to the float32 destination of a reduce-scatter");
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
