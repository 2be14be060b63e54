// Registers the `zero` dialect, verifies its attributes, and gives its ops' small methods.

#include "dialects/graph/Backward.h"
#include "dialects/zero/Zero.h"
#include "runtime/formats/Rates.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

#include "dialects/zero/ZeroDialect.cpp.inc"
#include "dialects/zero/ZeroEnums.cpp.inc"
#include "dialects/zero/ZeroInterfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/zero/ZeroAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/zero/ZeroTypes.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/zero/ZeroOps.cpp.inc"

void ZeroDialect::initialize() {
  addAttributes<AxesAttr, PlanAttr, ReasonAttr>();
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/zero/ZeroTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/zero/ZeroOps.cpp.inc"
      >();
}

static bool describesHardware(NamedAttribute field) {
  if (field.getName() == kRanksPerNodeField)
    return isa<IntegerAttr>(field.getValue());
  if (field.getName() == kTargetField) {
    auto target = dyn_cast<StringAttr>(field.getValue());
    return target && (target == "cpu" || target == "cuda");
  }

  auto isNamed = [&](RateField rate) { return field.getName() == StringRef(rate.name); };
  return llvm::any_of(kRateFields, isNamed) && isa<FloatAttr>(field.getValue());
}

LogicalResult ZeroDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  bool isRead = isa<graph::ReadOp>(op), isModule = isa<ModuleOp>(op);
  bool isInFunction = op->getParentOfType<func::FuncOp>() != nullptr;
  auto numbers = dyn_cast<DenseI64ArrayAttr>(attribute.getValue());
  auto fields = dyn_cast<DictionaryAttr>(attribute.getValue());
  bool isHardware = isModule && fields && llvm::all_of(fields, describesHardware);

  return AttributeVerifier(op, attribute)
      .allow(kFetchAttr, isRead, "a count on a read")
      .allow(kLeadAttr, isRead || isa<FetchOp, AllGatherOp>(op), "a count on a read or a gather")
      .allow(kRepeatFetchAttr, isRead, "a count on a read")
      .allow(kRepeatLeadAttr, isRead, "a count on a read")
      .allow(kRecomputeAttr, isInFunction, "a count on an op in a function")
      .allow(kRepeatAttr, isInFunction, "a mark on an op in a function")
      .allow(kEvictAttr, isInFunction && numbers && numbers.size() % 3 == 0,
             "triples of numbers on an op in a function")
      .allow(kChosenAttr, isa<func::FuncOp>(op), "a mark on a function")
      .allow(kPlanAttr, isModule, "a #zero.plan on a module")
      .allow(kHardwareAttr, isHardware, "known rates, 'ranks_per_node' and 'target' on a module")
      .verify();
}

/// Each rank's loss is a term of the whole, so a collective's derivative is its transpose.
static CollectiveKind transposeOf(CollectiveKind kind) {
  if (kind == CollectiveKind::AllGather)
    return CollectiveKind::ReduceScatter;
  return kind == CollectiveKind::ReduceScatter ? CollectiveKind::AllGather : kind;
}

void CommunicateOp::differentiate(graph::Backward &b) {
  b.contribute(getSource(), [&] {
    return CommunicateOp::create(b, getSource().getType(), transposeOf(getKind()),
                                 b.cotangent(getResult()), getAxis(), getRanks());
  });
}

SmallVector<graph::ParameterOp> BucketOp::lookupParameters(SymbolTable &symbols) {
  return llvm::map_to_vector(getParameters().getAsRange<FlatSymbolRefAttr>(), [&](auto name) {
    return symbols.lookup<graph::ParameterOp>(name.getAttr());
  });
}

FlatType BucketOp::getShardType(Type elementType) {
  FlatType whole = getType().with(elementType);
  if (!getSharded())
    return whole;
  return whole.replaceWithin(getShardGroup().value_or(whole.getMesh().getRanks()),
                             Layout::Replicated, Layout::Sharded);
}

FlatType BucketOp::getFetchedType() {
  return getType().with(getStored().value_or(getType().getElementType()));
}

SmallVector<ScaledTensor> BucketOp::getScaledTensors() {
  // A group of 4-bit scales has a scale and an offset. cuBLASLt wants its one scale at 16 bytes.
  int64_t rowFloats = getFetchedType().isQuantized() ? 2 : 4, end = 0;
  SmallVector<ScaledTensor> tensors;

  for (ArrayRef<int64_t> row = getScaled(); row.size() >= 3; row = row.drop_front(3)) {
    int64_t scales = rowFloats * llvm::divideCeilSigned(row[1] - row[0], row[2]);
    tensors.push_back({row[0], row[1], row[2], std::exchange(end, end + scales), scales});
  }
  return tensors;
}

int64_t zero::momentCount(Algorithm algorithm) {
  if (algorithm == Algorithm::MuonApply)
    return 0;
  return algorithm == Algorithm::AdamW || algorithm == Algorithm::Adam ? 2 : 1;
}

MeshOp zero::requireMesh(ModuleOp module) {
  for (MeshOp mesh : module.getOps<MeshOp>())
    return mesh;
  emitError(module.getLoc(), "there is no zero.mesh; run --zero-plan first");
  return {};
}
