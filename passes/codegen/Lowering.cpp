// Lowers generated kernels to LLVM IR, for the host or the GPU.

#include "passes/codegen/Lowering.h"

#include "dialects/graph/Graph.h"
#include "runtime/base/Error.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/IR/Module.h"

using namespace mlir;

namespace zerocc::codegen {
namespace {

/// Runs `work`, and throws its diagnostics if it fails.
void orFail(MLIRContext *context, function_ref<LogicalResult()> work) {
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    stream << "\n";
    if (auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>())
      stream << place.getFilename().getValue() << ":" << place.getLine() << ": ";
    stream << diagnostic;
  });
  if (failed(work()))
    fail("cannot generate the kernels:{}", messages);
}

template <typename Intrinsic>
void replaceFmas(ModuleOp code) {
  IRRewriter rewriter(code.getContext());
  code.walk([&](math::FmaOp op) {
    rewriter.setInsertionPoint(op);
    rewriter.replaceOpWithNewOp<Intrinsic>(op, op.getA(), op.getB(), op.getC());
  });
}

/// Polynomials where MLIR's are accurate over the whole range, which its sin and cos are not.
LogicalResult expandHostMath(ModuleOp code) {
  // A kernel's own fma is exact. A polynomial's is split on a processor that has none.
  replaceFmas<LLVM::FMAOp>(code);
  RewritePatternSet polynomials(code.getContext());
  populateMathPolynomialApproximationPatterns(polynomials, [](StringRef name) {
    return llvm::is_contained<StringRef>(
        {"math.erf", "math.exp", "math.expm1", "math.log", "math.log1p", "math.tanh"}, name);
  });
  if (failed(applyPatternsGreedily(code, std::move(polynomials))))
    return failure();
  replaceFmas<LLVM::FMulAddOp>(code);

  // LLVM has an intrinsic for each of the others.
  ConversionTarget target(*code.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !isa<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp, math::ErfcOp>(op);
  });
  RewritePatternSet calls(code.getContext());
  populateMathToLibmConversionPatterns(calls);
  return applyPartialConversion(code, target, std::move(calls));
}

LowerToLLVMOptions barePointers(MLIRContext *context) {
  context->loadDialect<cf::ControlFlowDialect, LLVM::LLVMDialect>();
  LowerToLLVMOptions options(context);
  options.useBarePtrCallConv = true;
  return options;
}

/// Adds the patterns that both targets use to a target's own, converts and translates.
std::unique_ptr<llvm::Module> translate(Operation *code, const LLVMTypeConverter &converter,
                                        const ConversionTarget &target, RewritePatternSet patterns,
                                        llvm::LLVMContext &llvmContext) {
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  registerBuiltinDialectTranslation(*code->getContext());
  registerLLVMDialectTranslation(*code->getContext());

  std::unique_ptr<llvm::Module> translated;
  orFail(code->getContext(), [&] {
    if (failed(applyPartialConversion(code, target, std::move(patterns))))
      return failure();
    SmallVector<UnrealizedConversionCastOp> casts;
    code->walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
    reconcileUnrealizedCasts(casts);
    translated = translateModuleToLLVMIR(code, llvmContext, "zerocc");
    return success(translated != nullptr);
  });
  return translated;
}

} // namespace

OwningOpRef<ModuleOp> generateKernels(ModuleOp module, std::unique_ptr<Pass> pass) {
  OwningOpRef<ModuleOp> code = ModuleOp::create(module.getLoc());
  for (graph::KernelOp kernel : module.getOps<graph::KernelOp>())
    code->push_back(kernel.clone());
  PassManager passes(module.getContext());
  passes.addPass(std::move(pass));
  orFail(module.getContext(), [&] { return passes.run(*code); });
  return code;
}

std::unique_ptr<llvm::Module> lowerHostCode(ModuleOp code, llvm::LLVMContext &context) {
  LLVMTypeConverter converter(code.getContext(), barePointers(code.getContext()));
  orFail(code.getContext(), [&] { return expandHostMath(code); });
  RewritePatternSet patterns(code.getContext());
  populateFuncToLLVMConversionPatterns(converter, patterns);
  return translate(code, converter, LLVMConversionTarget(*code.getContext()), std::move(patterns),
                   context);
}

std::unique_ptr<llvm::Module> lowerGpuCode(ModuleOp code, llvm::LLVMContext &context) {
  MLIRContext &mlirContext = *code.getContext();
  registerGPUDialectTranslation(mlirContext);
  registerNVVMDialectTranslation(mlirContext);
  mlirContext.getOrLoadDialect("nvvm");
  LLVMTypeConverter converter(&mlirContext, barePointers(&mlirContext));
  configureGpuToNVVMTypeConverter(converter);
  LLVMConversionTarget target(mlirContext);
  configureGpuToNVVMConversionLegality(target);
  RewritePatternSet patterns(&mlirContext);
  // Libdevice's functions come before LLVM's intrinsics.
  populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/10);
  return translate(*code.getOps<gpu::GPUModuleOp>().begin(), converter, target, std::move(patterns),
                   context);
}

} // namespace zerocc::codegen
