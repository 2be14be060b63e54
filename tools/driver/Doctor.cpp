// `zerocc doctor` gathers what the compiler knows of this machine, and leaves the rest to Python.

#include "compiler/config/Machine.h"
#include "passes/codegen/CudaToolkit.h"
#include "runtime/base/Error.h"
#include "runtime/data/PythonTool.h"
#include "tools/driver/Commands.h"
#include "tools/driver/NvidiaPackages.h"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

namespace zerocc {

static boost::json::object describeToolkit() {
  try {
    auto toolkit = codegen::CudaToolkit::find(findNvidiaPackages());
    boost::json::array folders;
    for (const std::filesystem::path &folder : toolkit.libraryFolders)
      folders.emplace_back(folder.string());
    return {{"ptxas", toolkit.ptxas.string()}, {"library_folders", folders}};
  } catch (const Error &error) {
    return {{"fault", error.what()}};
  }
}

void doctor() {
  Machine machine = Machine::detect(/*withGpus=*/true);
  boost::json::object facts{{"processor", machine.processor},
                            {"cores", machine.cores},
                            {"host_bytes", machine.hostBytes},
                            {"multiplies_bf16", machine.multipliesBf16},
                            {"gpus", machine.gpus},
                            {"gpu_name", machine.gpuName},
                            {"gpu_bytes", machine.gpuBytes},
                            {"gpu_architecture", machine.gpuArchitecture},
                            {"toolkit", describeToolkit()}};
  runtime::PythonTool{.name = "zerocc-doctor", .purpose = "zerocc doctor"}.become(
      {"--machine=" + boost::json::serialize(facts)});
}

} // namespace zerocc
