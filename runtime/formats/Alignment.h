// A check of a plan's encoding that FlatBuffers' verifier leaves out.

#ifndef ZEROCC_RUNTIME_FORMATS_ALIGNMENT_H
#define ZEROCC_RUNTIME_FORMATS_ALIGNMENT_H

#include "runtime/formats/Plan_generated.h"

namespace zerocc::plan {

/// Whether every vector of 64-bit numbers starts at a multiple of 8 bytes. The verifier asks only
/// for 4, so a damaged offset could lead to misaligned reads. The plan must have passed it.
bool hasAlignedVectors(const Plan &plan);

} // namespace zerocc::plan

#endif // ZEROCC_RUNTIME_FORMATS_ALIGNMENT_H
