// What a report says of one op.

#ifndef ZEROCC_RUNTIME_PROFILE_DESCRIBE_H
#define ZEROCC_RUNTIME_PROFILE_DESCRIBE_H

#include "runtime/formats/Plan.h"

#include <string>

namespace zerocc::report {

struct Description {
  /// The op's command, or which call or collective it is.
  std::string_view kind;
  /// What tells ops of one kind apart: a kernel or a shape.
  std::string detail;
  /// The size of the operands, and a matmul's operations, in one call.
  double bytes = 0, flops = 0;
};

Description describe(const plan::Plan &plan, const plan::Op &op);

} // namespace zerocc::report

#endif // ZEROCC_RUNTIME_PROFILE_DESCRIBE_H
