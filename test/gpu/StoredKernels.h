// The cases of test/codegen in a file, for a machine that has a GPU but no MLIR.

#ifndef ZEROCC_TEST_GPU_STOREDKERNELS_H
#define ZEROCC_TEST_GPU_STOREDKERNELS_H

#include "kernels/Arguments.h"

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace zerocc::kernels::test {

struct StoredKernel {
  struct Element {
    bool isInteger;
    FloatType type;
  };
  /// The values that a correct kernel may give.
  struct Allowed {
    double low, high;
    int64_t admitsNan;
  };
  /// An input has `values`, and an output has `allowed`.
  struct Operand {
    Element element;
    std::vector<double> values;
    std::vector<Allowed> allowed;
  };

  std::string name;
  uint32_t blocks, threads;
  std::vector<Operand> operands;
};

struct StoredKernels {
  struct Cubin {
    uint32_t architecture;
    std::string image;
  };

  static StoredKernels read(const std::filesystem::path &path);
  void write(const std::filesystem::path &path);

  std::vector<Cubin> cubins;
  std::string ptx;
  std::vector<StoredKernel> kernels;
};

/// Host memory for each operand, in whole vectors of 16 bytes.
using Buffers = std::vector<std::vector<uint8_t>>;

/// Has `run` fill the outputs, and describes the first wrong element. It is empty if none is.
std::string findFault(const StoredKernel &kernel, const std::function<void(Buffers &)> &run);

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_GPU_STOREDKERNELS_H
