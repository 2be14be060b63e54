// Lets the host and the GPU share one copy of a function.

#ifndef ZEROCC_KERNELS_PORTABLE_H
#define ZEROCC_KERNELS_PORTABLE_H

/// Marks arithmetic that is written once and compiled for both the host and the GPU.
#ifdef __CUDACC__
#define ZEROCC_PORTABLE __host__ __device__ inline
#else
#define ZEROCC_PORTABLE inline
#endif

#endif // ZEROCC_KERNELS_PORTABLE_H
