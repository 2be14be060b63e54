// Runs any of zerocc's passes or pipelines, on IR that prints and parses.

#include "passes/Passes.h"
#include "passes/Pipelines.h"
#include "passes/codegen/Passes.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/CommandLine.h"

int main(int argc, char **argv) {
  llvm::cl::SetVersionPrinter([](llvm::raw_ostream &out) { out << "zerocc " ZEROCC_VERSION "\n"; });
  llvm::cl::extrahelp examples(
      "\nExamples:\n"
      "  zerocc-opt model.mlir --graph-autodiff\n"
      "  zerocc-opt model.mlir --zerocc-pipeline=\"world-size=4 stage=3\"\n"
      "  zerocc-opt step.mlir --zero-prefetch -o prefetched.mlir\n");
  zerocc::registerZeroccPasses();
  zerocc::registerPipelines();
  zerocc::codegen::registerPasses();
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();

  mlir::DialectRegistry registry;
  registry.insert<zerocc::graph::GraphDialect, zerocc::zero::ZeroDialect,
                  zerocc::sched::SchedDialect, mlir::arith::ArithDialect, mlir::func::FuncDialect,
                  mlir::math::MathDialect, mlir::scf::SCFDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "zerocc pass driver\n", registry));
}
