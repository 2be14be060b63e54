// Maps each enum of the dialects, and each element type, to the plan's.

#include "compiler/emit/Enums.h"

#include "runtime/base/Error.h"

#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace zerocc;

plan::Algorithm zerocc::toPlan(zero::Algorithm algorithm) {
  switch (algorithm) {
  case zero::Algorithm::AdamW:
    return plan::Algorithm::AdamW;
  case zero::Algorithm::Adam:
    return plan::Algorithm::Adam;
  case zero::Algorithm::Lion:
    return plan::Algorithm::Lion;
  case zero::Algorithm::Sgd:
    return plan::Algorithm::Sgd;
  case zero::Algorithm::Adagrad:
    return plan::Algorithm::Adagrad;
  case zero::Algorithm::MuonMomentum:
    return plan::Algorithm::MuonMomentum;
  case zero::Algorithm::MuonApply:
    return plan::Algorithm::MuonApply;
  }
  llvm_unreachable("unknown algorithm");
}

plan::AxisKind zerocc::toPlan(zero::AxisKind kind) {
  switch (kind) {
  case zero::AxisKind::Node:
    return plan::AxisKind::Node;
  case zero::AxisKind::Data:
    return plan::AxisKind::Data;
  case zero::AxisKind::Expert:
    return plan::AxisKind::Expert;
  case zero::AxisKind::Sequence:
    return plan::AxisKind::Sequence;
  }
  llvm_unreachable("unknown kind");
}

plan::CollectiveKind zerocc::toPlan(zero::CollectiveKind kind) {
  switch (kind) {
  case zero::CollectiveKind::AllGather:
    return plan::CollectiveKind::AllGather;
  case zero::CollectiveKind::ReduceScatter:
    return plan::CollectiveKind::ReduceScatter;
  case zero::CollectiveKind::AllReduce:
    return plan::CollectiveKind::AllReduce;
  case zero::CollectiveKind::AllToAll:
    return plan::CollectiveKind::AllToAll;
  }
  llvm_unreachable("unknown kind");
}

plan::Initializer zerocc::toPlan(graph::Initializer initializer) {
  switch (initializer) {
  case graph::Initializer::Normal:
    return plan::Initializer::Normal;
  case graph::Initializer::Uniform:
    return plan::Initializer::Uniform;
  case graph::Initializer::Constant:
    return plan::Initializer::Constant;
  }
  llvm_unreachable("unknown initializer");
}

plan::Phase zerocc::toPlan(graph::Phase phase) {
  switch (phase) {
  case graph::Phase::Forward:
    return plan::Phase::Forward;
  case graph::Phase::Backward:
    return plan::Phase::Backward;
  case graph::Phase::Update:
    return plan::Phase::Update;
  }
  llvm_unreachable("unknown phase");
}

plan::Place zerocc::toPlan(zero::Place place) {
  switch (place) {
  case zero::Place::Device:
    return plan::Place::Device;
  case zero::Place::Host:
    return plan::Place::Host;
  case zero::Place::Disk:
    return plan::Place::Disk;
  }
  llvm_unreachable("unknown place");
}

plan::StreamKind zerocc::toPlan(sched::Stream stream) {
  switch (stream) {
  case sched::Stream::Compute:
    return plan::StreamKind::Compute;
  case sched::Stream::Collectives:
    return plan::StreamKind::Collectives;
  case sched::Stream::CopiesIn:
    return plan::StreamKind::CopiesIn;
  case sched::Stream::CopiesOut:
    return plan::StreamKind::CopiesOut;
  case sched::Stream::Host:
    return plan::StreamKind::Host;
  }
  llvm_unreachable("unknown stream");
}

plan::DType zerocc::toPlan(Type elementType) {
  using enum plan::DType;
  MLIRContext *context = elementType.getContext();
  if (elementType == zero::BlocksType::getIntegers(context, 8))
    return Q8;
  if (elementType == zero::BlocksType::getIntegers(context, 4))
    return Q4;
  for (auto [codebook, nested, type] : {std::tuple(zero::Codebook::NF4, false, NF4),
                                        {zero::Codebook::NF4, true, NF4Nested},
                                        {zero::Codebook::FP4, false, FP4},
                                        {zero::Codebook::FP4, true, FP4Nested}})
    if (elementType == zero::BlocksType::getFourBit(context, codebook, nested))
      return type;
  if (elementType == zero::BlocksType::getMoment(context, zero::Codebook::Signed))
    return Signed8;
  if (elementType == zero::BlocksType::getMoment(context, zero::Codebook::Unsigned))
    return Unsigned8;
  if (isa<zero::BlocksType>(elementType))
    fail("no kernel stores floats as {}", debugString(elementType));

  if (isa<Float8E4M3FNType, Float8E5M2Type>(elementType))
    return isa<Float8E5M2Type>(elementType) ? F8E5M2 : F8E4M3;
  if (isa<FloatType>(elementType))
    return elementType.isF32() ? F32 : elementType.isBF16() ? BF16 : F16;
  return elementType.isInteger(32) ? I32 : elementType.isInteger(64) ? I64 : I8;
}
