// What the CUDA kernels take, and how much workspace NVIDIA's libraries get. The compiler needs to
// know both, so this file uses nothing of CUDA's.

#ifndef ZEROCC_KERNELS_CUDALIMITS_H
#define ZEROCC_KERNELS_CUDALIMITS_H

#include "kernels/Arguments.h"

#include <algorithm>
#include <string>

namespace zerocc::kernels::cuda {

constexpr int64_t kMaxHeadSize = 256;

/// Attention counts positions, and sums of a few of them, in 32 bits.
constexpr int64_t kMaxAttentionLength = int64_t{1} << 28;

/// What NVIDIA recommends for cuBLASLt on Hopper.
constexpr int64_t kMaxMatmulWorkspaceBytes = int64_t{32} << 20;

/// It holds cuDNN's gradient of 16,384 tokens of width 2,048 at once.
constexpr int64_t kMaxAttentionWorkspaceBytes = int64_t{384} << 20;

/// For a library's counters and descriptors, which do not grow with the problem.
constexpr int64_t kLeastLibraryWorkspaceBytes = int64_t{1} << 20;

/// The workspace for a library that may keep `tensorBytes` there.
inline int64_t libraryWorkspace(double tensorBytes, int64_t mostBytes) {
  return static_cast<int64_t>(
      std::min<double>(kLeastLibraryWorkspaceBytes + tensorBytes, mostBytes));
}

/// Why no attention kernel takes the problem; empty if one does.
inline std::string whyNoAttentionKernel(const AttentionArguments &args) {
  if (args.headSize > kMaxHeadSize)
    return "attention on a GPU takes heads of up to " + std::to_string(kMaxHeadSize) +
           " elements, but the model's have " + std::to_string(args.headSize) +
           "; compile with --target cpu";
  if (args.queryLength > kMaxAttentionLength || args.keyLength > kMaxAttentionLength)
    return "attention on a GPU takes rows of up to " + std::to_string(kMaxAttentionLength) +
           " tokens; lower --cutoff_len";
  return {};
}

/// Why cuDNN is not even asked, or null. It reads no address, so that the compiler can ask too.
inline const char *whyNotFused(const AttentionArguments &args, bool hasSegments) {
  if (args.type == FloatType::F32)
    return "cuDNN takes only bf16 and fp16";
  if (args.dropout > 0)
    return "cuDNN cannot draw the masks of attention dropout; set that rate to 0 in config.json";
  if (hasSegments)
    return "cuDNN cannot mask by segment";
  if (args.window > 0 && !args.causal)
    return "its window is not causal";
  return nullptr;
}

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDALIMITS_H
