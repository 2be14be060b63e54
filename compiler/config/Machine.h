// Describes the machine that the compiler runs on.

#ifndef ZEROCC_COMPILER_CONFIG_MACHINE_H
#define ZEROCC_COMPILER_CONFIG_MACHINE_H

#include "compiler/config/Hardware.h"

#include <filesystem>
#include <optional>

namespace zerocc {

/// What the compiler sees around it.
struct Machine {
  int64_t hostBytes = 0;
  /// The processor as LLVM names it, the cores that may be used, and the floats in a vector.
  std::string processor;
  int64_t cores = 1, vectorLanes = 4;
  bool multipliesBf16 = false;
  /// The visible GPUs, the memory of the smallest, and the architecture and name of the first.
  int64_t gpus = 0, gpuBytes = 0, gpuArchitecture = 0;
  std::string gpuName;
  /// What a launcher such as torchrun asks for. The command fills these in; `detect` does not.
  std::optional<int64_t> worldSize, ranksPerNode;
  std::optional<std::filesystem::path> cacheFolder;
  /// What all hosts of a job have agreed to plan for, in place of this machine's own hardware.
  std::optional<Hardware> common;

  /// Starting the GPU driver takes time, so `withGpus` is for when the answer matters.
  static Machine detect(bool withGpus);

  /// This machine; for CUDA without a GPU, `h100-sxm`.
  Hardware hardware(plan::Target target) const;

  /// Where `zerocc calibrate` stores what it measured, relative to the cache folder.
  std::filesystem::path calibrationFile(plan::Target target) const;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_MACHINE_H
