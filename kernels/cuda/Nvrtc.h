// Makes sure that NVRTC, which cuDNN uses, can find its builtins.

#ifndef ZEROCC_KERNELS_CUDA_NVRTC_H
#define ZEROCC_KERNELS_CUDA_NVRTC_H

namespace zerocc::kernels::cuda {

/// cuDNN compiles its attention with NVRTC, which opens its builtins by their bare name. That
/// search ignores the folders that a binary remembers, but finds a library that is already loaded.
/// So this loads them from beside NVRTC.
void loadNvrtcBuiltins();

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_NVRTC_H
