// Runs a library call on the CPU.

#ifndef ZEROCC_KERNELS_CPU_CALLS_H
#define ZEROCC_KERNELS_CPU_CALLS_H

#include "kernels/Call.h"
#include "kernels/cpu/Matmul.h"

#include <functional>

namespace zerocc::kernels::cpu {

/// Each call runs the prepared work once more, and allocates nothing.
using Task = std::function<void()>;

/// What the calls of one rank share. It must outlive their tasks.
struct CallContext {
  explicit CallContext(Workspace &workspace, bool reproducible = false)
      : workspace(workspace), matmuls(workspace, reproducible), reproducible(reproducible) {}

  Workspace &workspace;
  Matmuls matmuls;
  bool reproducible;
};

/// `call` has passed its check, and has its addresses. The task does not refer to it.
Task prepare(CallContext &context, const Call &call);

// Each of these is in kernels/cpu/calls.
#define ZEROCC_CALL(Title, name, hasCudaKernel)                                                    \
  Task prepare##Title(CallContext &context, const Call &call);
#include "kernels/Calls.inc"
#undef ZEROCC_CALL

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_CALLS_H
