// Runs a pass manager, and words its diagnostics for someone who did not write the IR.

#include "compiler/PassRunner.h"

#include "runtime/base/Error.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace zerocc;

/// `FILE:LINE: ` for an op that a user wrote, or the layer's name for one that was imported.
static std::string placeOf(Location location) {
  if (auto file = location->findInstanceOf<FileLineColLoc>(); file && file.getLine() > 0)
    return fmt::format("{}:{}: ", file.getFilename().str(), file.getLine());

  auto layer = location->findInstanceOf<NameLoc>();
  return layer ? layer.getName().str() + ": " : "";
}

PassRunner::PassRunner(MLIRContext *context, bool printIr, bool verifiesEachPass)
    : printIr(printIr), verifiesEachPass(verifiesEachPass) {
  context->disableMultithreading();
  context->printOpOnDiagnostic(false);
}

void PassRunner::run(ModuleOp module, function_ref<void(OpPassManager &)> addPasses) {
  // Only the newest handler hears anything, and several runners may be alive.
  ScopedDiagnosticHandler handler(module.getContext(),
                                  [this](Diagnostic &diagnostic) { note(diagnostic); });
  PassManager passes(module.getContext());
  addPasses(passes);
  passes.enableVerifier(verifiesEachPass);
  if (printIr)
    passes.enableIRPrinting(/*shouldPrintBeforePass=*/[](Pass *, Operation *) { return false; });

  if (failed(passes.run(module)))
    fail("{}", llvm::join(errors, "\n"));
}

void PassRunner::note(Diagnostic &diagnostic) {
  Location location = diagnostic.getLocation();
  std::string text = placeOf(location) + diagnostic.str();
  for (Diagnostic &note : diagnostic.getNotes()) {
    std::string place = note.getLocation() == location ? "" : placeOf(note.getLocation());
    text += "\n  " + place + note.str();
  }

  (diagnostic.getSeverity() == DiagnosticSeverity::Error ? errors : warnings).push_back(text);
}
