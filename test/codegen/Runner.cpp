#include "test/codegen/Runner.h"

#include "compiler/link/SharedLibrary.h"
#include "kernels/Float16.h"
#include "runtime/base/Error.h"
#include "runtime/cpu/GeneratedKernels.h"

#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/Memory.h"
#include "llvm/Support/Process.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::codegen {
namespace {

/// A tensor's memory, which ends at an unreadable page and starts out as NaN.
class Buffer {
public:
  explicit Buffer(Value tensor)
      : element(elementTypeOf(tensor)),
        size(typeOf(tensor).getNumElements() * element.getIntOrFloatBitWidth() / 8) {
    using llvm::sys::Memory;
    size_t page = llvm::sys::Process::getPageSizeEstimate(), usable = llvm::alignTo(size, page);
    std::error_code error;
    memory = llvm::sys::OwningMemoryBlock(Memory::allocateMappedMemory(
        usable + page, nullptr, Memory::MF_READ | Memory::MF_WRITE, error));
    char *end = static_cast<char *>(memory.base()) + usable;
    if (error || mprotect(end, page, PROT_NONE) != 0)
      fail("cannot map a buffer");
    memset(memory.base(), 0xff, usable);
    data = end - llvm::alignTo(size, 16);
  }

  double get(int64_t index) const {
    if (element.isFloat())
      return kernels::loadFloat(data, floatType(), index);
    return static_cast<const int32_t *>(data)[index];
  }

  void set(int64_t index, double value) {
    if (element.isFloat())
      kernels::storeFloat(data, floatType(), index, value);
    else
      static_cast<int32_t *>(data)[index] = value;
  }

  void *address() const { return data; }
  std::string_view bytes() const { return {static_cast<const char *>(data), size}; }

private:
  kernels::FloatType floatType() const {
    using enum kernels::FloatType;
    return element.isF32() ? F32 : element.isBF16() ? BF16 : F16;
  }

  Type element;
  size_t size;
  llvm::sys::OwningMemoryBlock memory;
  void *data;
};

} // namespace

const KernelFunction *loadKernels(HostObject &object) {
  return runtime::cpu::loadKernels(linkSharedLibrary(object.finish()));
}

std::string checkCase(const KernelSet::Case &test, function_ref<void(void *const *)> run) {
  KernelOp kernel = test.kernel;
  std::vector<Buffer> buffers;
  for (Value tensor : llvm::concat<Value>(kernel.getInputs(), kernel.getOutputs()))
    buffers.emplace_back(tensor);
  for (auto [numbers, buffer] : llvm::zip_first(test.inputs, buffers))
    for (auto [index, number] : llvm::enumerate(numbers))
      buffer.set(index, number);
  run(llvm::map_to_vector(buffers, [](const Buffer &buffer) { return buffer.address(); }).data());

  std::string bytes;
  for (auto [output, ranges] : llvm::enumerate(test.expected)) {
    const Buffer &buffer = buffers[test.inputs.size() + output];
    bytes += buffer.bytes();
    for (auto [index, range] : llvm::enumerate(ranges)) {
      if (range.admits(buffer.get(index)))
        continue;
      ADD_FAILURE() << fmt::format("element {} of output {} is {}, outside [{}, {}], in\n{}", index,
                                   output, buffer.get(index), range.low, range.high,
                                   debugString(kernel));
      break;
    }
  }
  return bytes;
}

} // namespace zerocc::codegen
