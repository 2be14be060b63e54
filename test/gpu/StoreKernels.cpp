// Writes the generated kernels of test/codegen, with their inputs and references, into a folder.

#include "passes/codegen/Cubins.h"
#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "test/codegen/GpuEmulator.h"
#include "test/gpu/StoredKernels.h"

namespace zerocc::kernels::test {
namespace {

StoredKernel::Element elementOf(mlir::Value tensor) {
  mlir::Type type = graph::elementTypeOf(tensor);
  return {!type.isFloat(), type.isBF16()  ? FloatType::BF16
                           : type.isF16() ? FloatType::F16
                                          : FloatType::F32};
}

StoredKernel describe(const codegen::KernelSet::Case &test, codegen::GpuCode::Launch launch) {
  graph::KernelOp kernel = test.kernel;
  StoredKernel stored{kernel.getSymName().str(), launch.blocks, launch.threads, {}};
  for (auto [tensor, values] : llvm::zip_equal(kernel.getInputs(), test.inputs))
    stored.operands.push_back({.element = elementOf(tensor), .values = values});
  for (auto [tensor, ranges] : llvm::zip_equal(kernel.getOutputs(), test.expected)) {
    stored.operands.push_back({.element = elementOf(tensor)});
    for (codegen::Range range : ranges)
      stored.operands.back().allowed.push_back(
          {range.low, range.high, range.admits(codegen::kNan)});
  }
  return stored;
}

/// A fault on the GPU is then the kernel's, and not the file's.
void checkByEmulation(const codegen::KernelSet &set, const StoredKernels &stored) {
  codegen::GpuEmulator emulator(set.module());
  for (size_t index = 0; index < stored.kernels.size(); ++index) {
    std::string fault = findFault(stored.kernels[index], [&](Buffers &buffers) {
      auto address = [](std::vector<uint8_t> &buffer) -> void * { return buffer.data(); };
      emulator.launch(index, llvm::map_to_vector(buffers, address).data());
    });
    if (!fault.empty())
      fail("under emulation, {}", fault);
  }
  if (findFault(stored.kernels.front(), [](Buffers &) {}).empty())
    fail("a kernel that writes nothing passes");
}

void store(const codegen::KernelSet &set, int64_t architecture, const std::filesystem::path &path) {
  codegen::GpuCode code =
      codegen::compileForGpu(set.module(), codegen::CudaToolkit::find(), architecture);
  StoredKernels stored{.ptx = code.ptx};
  for (const codegen::GpuCode::Cubin &cubin : code.cubins)
    stored.cubins.push_back({cubin.architecture, cubin.image});
  for (auto [test, launch] : llvm::zip_equal(set.cases(), code.launches)) {
    const StoredKernel &kernel = stored.kernels.emplace_back(describe(test, launch));
    if (!llvm::StringRef(code.ptx).contains(".entry " + kernel.name + "("))
      fail("the GPU code has no kernel named {}", kernel.name);
  }
  stored.write(path);
  checkByEmulation(set, StoredKernels::read(path));
}

} // namespace
} // namespace zerocc::kernels::test

int main(int argc, char **argv) try {
  using namespace zerocc;
  if (argc != 3)
    fail("usage: zerocc-store-kernels FOLDER HARDWARE_FILE");
  std::filesystem::path folder = argv[1];
  auto architecture = readJsonObject(argv[2]).at("architecture").to_number<int64_t>();
  kernels::test::store(codegen::modelKernels(), architecture, folder / "model.kernels");
  kernels::test::store(codegen::randomKernels(), architecture, folder / "random.kernels");
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
