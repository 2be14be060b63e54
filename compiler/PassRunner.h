// Runs passes for a user: their errors become exceptions, and their warnings are kept.

#ifndef ZEROCC_COMPILER_PASSRUNNER_H
#define ZEROCC_COMPILER_PASSRUNNER_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Pass/PassManager.h"

namespace zerocc {

class PassRunner {
public:
  PassRunner(mlir::MLIRContext *context, bool printIr, bool verifiesEachPass);

  /// Throws an Error that holds the passes' diagnostics.
  void run(mlir::ModuleOp module, llvm::function_ref<void(mlir::OpPassManager &)> addPasses);

  std::vector<std::string> warnings;

private:
  void note(mlir::Diagnostic &diagnostic);

  bool printIr, verifiesEachPass;
  std::vector<std::string> errors;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_PASSRUNNER_H
