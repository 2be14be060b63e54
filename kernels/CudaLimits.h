// What the CUDA kernels take, and how much workspace NVIDIA's libraries get. The compiler needs to
// know both, so this file uses nothing of CUDA's.

#ifndef ZEROCC_KERNELS_CUDALIMITS_H
#define ZEROCC_KERNELS_CUDALIMITS_H

#include "kernels/Arguments.h"

#include <algorithm>
#include <string>

namespace zerocc::kernels::cuda {

constexpr int64_t kMaxHeadSize = 256;

/// Attention counts positions, and the pairs that a tile of queries makes with all keys, in 32
/// bits.
constexpr int64_t kMaxAttentionLength = int64_t{1} << 26;

/// What NVIDIA recommends for cuBLASLt on Hopper.
constexpr int64_t kMaxMatmulWorkspaceBytes = int64_t{32} << 20;

/// Beyond this, cuDNN takes attention in slices. It gets more only if the least slice needs it.
/// This much holds the gradient of 16,384 tokens of width 2,048 at once.
constexpr int64_t kUsualAttentionWorkspaceBytes = int64_t{400} << 20;

/// A least slice that needs more than this gives way to one query head at a time, if that needs
/// less. Rows so long have enough work in one head to fill a GPU.
constexpr int64_t kMostSliceWorkspaceBytes = int64_t{2} << 30;

/// For a library's counters and descriptors, which do not grow with the problem.
constexpr int64_t kLeastLibraryWorkspaceBytes = int64_t{1} << 20;

/// The workspace for a library that may keep `tensorBytes` there.
inline int64_t libraryWorkspace(double tensorBytes, int64_t mostBytes) {
  return static_cast<int64_t>(
      std::min<double>(kLeastLibraryWorkspaceBytes + tensorBytes, mostBytes));
}

/// cuBLASLt may split the depth, and then keeps a float32 result for each part.
inline int64_t matmulWorkspace(int64_t resultElements, int64_t depth) {
  constexpr int64_t kLeastDepthOfPart = 32;
  int64_t parts = depth / kLeastDepthOfPart;
  return libraryWorkspace(1.0 * sizeof(float) * parts * resultElements, kMaxMatmulWorkspaceBytes);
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

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDALIMITS_H
