// `zerocc calibrate` writes a binary that trains nothing, and runs its `--calibrate`. The compiler
// thus needs neither target's libraries, and measures the very code that trains.

#include "runtime/calibrate/Calibrate.h"
#include "compiler/Pipeline.h"
#include "compiler/config/Resolve.h"
#include "compiler/link/Link.h"
#include "passes/codegen/Tool.h"
#include "tools/driver/Cache.h"
#include "tools/driver/Commands.h"
#include "tools/driver/NvidiaPackages.h"

namespace fs = std::filesystem;

namespace zerocc {

void calibrate(const CommandLine &line) {
  Machine machine = Machine::detect(line.compile.target != "cpu");
  plan::Target target = chooseTarget(line.compile, machine);
  // Two CPU ranks are the fewest that have collectives to measure.
  int64_t usual = target == plan::Target::Cuda ? machine.gpus : std::min<int64_t>(machine.cores, 2);
  int64_t ranks = line.compile.worldSize.value_or(std::max<int64_t>(usual, 1));

  fs::path output = line.output;
  if (output.empty()) {
    output = Cache::defaultFolder() / machine.calibrationFile(target);
    std::error_code error;
    if (fs::create_directories(output.parent_path(), error); error)
      fail("{}: cannot make the folder: {}; set ZEROCC_CACHE, or give '-o'",
           output.parent_path().string(), error.message());
  } else {
    checkOutput(line);
  }

  mlir::MLIRContext context;
  loadDialects(context);
  mlir::OwningOpRef module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  plan::PlanT plan = runtime::emptyPlan(target, static_cast<int>(ranks));
  codegen::ScratchFolder scratch;
  LinkOptions link;
  if (target == plan::Target::Cuda)
    link.nvidiaPackages = findNvidiaPackages();
  writeExecutable(*module, plan, link, scratch / "calibration");

  std::vector<std::string> words{scratch / "calibration", "--calibrate=" + output.string()};
  if (line.run.threads)
    words.push_back(fmt::format("--threads={}", *line.run.threads));
  codegen::runTool(words);
  fmt::print("wrote {}\n", output.string());
}

} // namespace zerocc
