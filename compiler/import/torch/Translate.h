// Translates an exported program into graph ops.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_TRANSLATE_H
#define ZEROCC_COMPILER_IMPORT_TORCH_TRANSLATE_H

#include "compiler/import/torch/Program.h"

#include <functional>

namespace zerocc::torch {

/// Refuses a program with operators that are not supported, and names them all.
void checkOperators(const Program &program, const std::string &file);

/// Adds the program's nodes to the current Scope, and returns its loss. `provide` is asked once for
/// each input that is used.
Tensor translate(const Program &program, const std::string &file,
                 const std::function<Tensor(const Input &)> &provide);

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_TRANSLATE_H
