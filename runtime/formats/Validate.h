// Checks that a decoded plan makes sense.

#ifndef ZEROCC_RUNTIME_FORMATS_VALIDATE_H
#define ZEROCC_RUNTIME_FORMATS_VALIDATE_H

#include "runtime/formats/Plan.h"

namespace zerocc::plan {

/// The part of `loadPlan` that checks what a well-encoded plan means.
void validate(const Plan &plan, std::string_view origin);

} // namespace zerocc::plan

#endif // ZEROCC_RUNTIME_FORMATS_VALIDATE_H
