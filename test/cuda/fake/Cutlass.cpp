// Stands in for CUTLASS's grouped GEMM. Like that, it knows the groups only from their table, and
// traps where a tensor map could not describe an operand.

#include "kernels/cuda/Cutlass.h"

#include "kernels/cuda/Queue.h"
#include "kernels/cuda/Simt.h"
#include "test/cuda/fake/Machine.h"

namespace zerocc::kernels::cuda {
namespace {

/// A kernel of one thread, so that a trace has it as a launch.
struct Products {
  GroupedMatmulArguments args;

  void run() const {
    ++fake::machine.cutlassLaunches;
    CutlassTable table(args);
    std::memset(table.descriptors, 0, kCutlassDescriptorBytes);

    for (int64_t group = 0; group < args.groups; ++group)
      if (table.shapes[group].m > 0)
        multiply(table, group);
  }

  static void requireAligned(const void *matrix, int64_t stride, FloatType type) {
    if (reinterpret_cast<uintptr_t>(matrix) % 16 != 0 || stride * byteWidth(type) % 16 != 0)
      __builtin_trap();
  }

  void multiply(const CutlassTable &table, int64_t group) const {
    auto [m, n, k] = table.shapes[group];
    int64_t left = table.leftStrides[group], right = table.rightStrides[group];
    int64_t out = table.resultStrides[group];

    requireAligned(table.left[group], left, args.inputType);
    requireAligned(table.right[group], right, args.inputType);
    requireAligned(table.results[group], out, args.outputType);
    if (k < 1)
      __builtin_trap();

    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        float sum = 0;
        for (int64_t step = 0; step < k; ++step)
          sum += loadFloat(table.left[group], FloatType::BF16,
                           args.transposeLhs ? step * left + i : i * left + step) *
                 loadFloat(table.right[group], FloatType::BF16,
                           args.transposeRhs ? j * right + step : step * right + j);

        if (args.addend)
          sum += loadFloat(table.addends[group], args.outputType, i * out + j);
        storeFloat(table.results[group], args.outputType, i * out + j, sum);
      }
    }
  }
};

} // namespace

std::function<void()> prepareCutlassProducts(const GroupedMatmulArguments &args, int,
                                             cudaStream_t stream) {
  return taskOf({launchOf(Products{args}, 1, 1)}, stream);
}

} // namespace zerocc::kernels::cuda
