// Adds kernels and their entry points to the host's LLVM module.

#include "passes/codegen/HostObject.h"

#include "passes/codegen/Lowering.h"
#include "passes/codegen/Passes.h"
#include "runtime/base/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Linker/Linker.h"

namespace zerocc::codegen {

/// Wraps `kernel` in the function `void(void *const *buffers, int64_t begin, int64_t end)`.
static llvm::Function *makeEntryPoint(llvm::Function &kernel) {
  llvm::IRBuilder<> b(kernel.getContext());
  auto *type =
      llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty()}, false);
  auto *entry = llvm::Function::Create(type, llvm::GlobalValue::InternalLinkage,
                                       kernel.getName() + ".entry", kernel.getParent());
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", entry));
  llvm::SmallVector<llvm::Value *> arguments;
  for (size_t buffer = 0; buffer + 2 < kernel.arg_size(); ++buffer)
    arguments.push_back(
        b.CreateLoad(b.getPtrTy(), b.CreateConstGEP1_64(b.getPtrTy(), entry->getArg(0), buffer)));
  arguments.append({entry->getArg(1), entry->getArg(2)});
  b.CreateCall(&kernel, arguments);
  b.CreateRetVoid();

  kernel.setLinkage(llvm::GlobalValue::InternalLinkage);
  // Inlining would have the body optimised twice.
  kernel.addFnAttr(llvm::Attribute::NoInline);
  return entry;
}

std::vector<int64_t> HostObject::addKernels(mlir::ModuleOp kernels) {
  return addFunctions(*generateKernels(kernels, createCodegenHost({.lanes = processor.lanes})));
}

std::vector<int64_t> HostObject::addFunctions(mlir::ModuleOp code) {
  std::vector<std::string> names;
  std::vector<int64_t> workItems;
  for (auto function : code.getOps<mlir::func::FuncOp>()) {
    if (auto count = function->removeAttr(kWorkItemsAttr)) {
      workItems.push_back(llvm::cast<mlir::IntegerAttr>(count).getInt());
      // No function of libm has a dot in its name.
      function.setSymName(names.emplace_back("kernel." + function.getSymName().str()));
    }
  }
  if (llvm::Linker::linkModules(*module, lowerHostCode(code, context)))
    fail("cannot add the kernels to their object file");

  llvm::SmallVector<llvm::Constant *> entries;
  for (const std::string &name : names) {
    llvm::Function *kernel = module->getFunction(name);
    kernel->addFnAttr("tune-cpu", processor.name);
    entries.push_back(makeEntryPoint(*kernel));
  }
  auto *table = llvm::ArrayType::get(llvm::PointerType::get(context, 0), entries.size());
  module->insertGlobalVariable(
      new llvm::GlobalVariable(table, /*isConstant=*/true, llvm::GlobalValue::ExternalLinkage,
                               llvm::ConstantArray::get(table, entries), "zerocc_kernels"));
  return workItems;
}

} // namespace zerocc::codegen
