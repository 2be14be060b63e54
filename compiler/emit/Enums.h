// The plan's form of the dialects' enums and types. Each is a switch, so a new member that has no
// form fails the build.

#ifndef ZEROCC_COMPILER_EMIT_ENUMS_H
#define ZEROCC_COMPILER_EMIT_ENUMS_H

#include "dialects/sched/Sched.h"
#include "runtime/formats/Plan_generated.h"

namespace zerocc {

plan::Algorithm toPlan(zero::Algorithm algorithm);
plan::AxisKind toPlan(zero::AxisKind kind);
plan::CollectiveKind toPlan(zero::CollectiveKind kind);
plan::Initializer toPlan(graph::Initializer initializer);
plan::Phase toPlan(graph::Phase phase);
plan::Place toPlan(zero::Place place);
plan::StreamKind toPlan(sched::Stream stream);

/// Throws an Error for an element type that no kernel takes.
plan::DType toPlan(mlir::Type elementType);

} // namespace zerocc

#endif // ZEROCC_COMPILER_EMIT_ENUMS_H
