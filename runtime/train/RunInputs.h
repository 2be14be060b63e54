// Keeps what a run writes apart from what it reads.

#ifndef ZEROCC_RUNTIME_TRAIN_RUNINPUTS_H
#define ZEROCC_RUNTIME_TRAIN_RUNINPUTS_H

#include "runtime/base/Inputs.h"
#include "runtime/flags/RunFlags.h"
#include "runtime/formats/Plan.h"

namespace zerocc::runtime {

/// The running program, and the model, the data and the template that the plan and the flags name.
Inputs findInputs(const plan::Plan &plan, const RunFlags &flags);

/// Refuses an `--output_dir` or a `--profile` by which the run would replace, move or remove one of
/// `inputs`.
void checkInputsSpared(const Inputs &inputs, const RunFlags &flags);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_RUNINPUTS_H
