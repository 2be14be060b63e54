// Builds an object file for the host.

#ifndef ZEROCC_PASSES_CODEGEN_HOSTOBJECT_H
#define ZEROCC_PASSES_CODEGEN_HOSTOBJECT_H

#include "passes/codegen/Machine.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"

namespace zerocc::codegen {

/// An object file for the host. Failures throw an Error.
class HostObject {
public:
  explicit HostObject(Processor processor) : processor(std::move(processor)) {}

  /// Defines `zerocc_kernels`, the table of the module's `graph.kernel` ops, and returns how many
  /// work items each has.
  std::vector<int64_t> addKernels(mlir::ModuleOp kernels);
  /// The same for functions in the form that `codegen-host` gives, which it uses up.
  std::vector<int64_t> addFunctions(mlir::ModuleOp code);

  /// Returns the contents of the file. Nothing can be added afterwards.
  std::string finish() { return compileModule(*module, processor.machine); }

private:
  Processor processor;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = std::make_unique<llvm::Module>("zerocc", context);
};

} // namespace zerocc::codegen

#endif // ZEROCC_PASSES_CODEGEN_HOSTOBJECT_H
