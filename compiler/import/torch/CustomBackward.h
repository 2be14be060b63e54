// Refuses exported models whose custom gradients were lost in export.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_CUSTOMBACKWARD_H
#define ZEROCC_COMPILER_IMPORT_TORCH_CUSTOMBACKWARD_H

#include "compiler/import/torch/Program.h"

namespace zerocc::torch {

/// Export keeps the forward of a custom `autograd.Function` and drops its backward. `zerocc-export`
/// sees that in the model; for any other archive, this refuses the traces that such a function
/// leaves, and says what leaves none.
void checkForLostGradients(const Program &program, const std::string &file);

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_CUSTOMBACKWARD_H
