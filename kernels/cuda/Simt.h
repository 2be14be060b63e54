// All that device code asks of the GPU. Under nvcc these are intrinsics. A host compiler sees only
// declarations, which test/cuda/Emulator.cpp defines, so the same kernels run on a CPU.
//
// A kernel is a struct of its arguments with a `run` method and, if it needs any, a `Shared` type.

#ifndef ZEROCC_KERNELS_CUDA_SIMT_H
#define ZEROCC_KERNELS_CUDA_SIMT_H

#include "kernels/Float16.h"
#include "kernels/cuda/Launches.h"

#include <algorithm>
#include <type_traits>

#ifdef __CUDACC__
#define ZEROCC_DEVICE __device__ __forceinline__
/// A loop over an array must be unrolled for the array to live in registers.
#define ZEROCC_UNROLL _Pragma("unroll")
#define ZEROCC_NO_UNROLL _Pragma("unroll 1")
/// Marks a constant that lies in the GPU's memory.
#define ZEROCC_DEVICE_TABLE __device__ const
#else
#define ZEROCC_DEVICE inline
#define ZEROCC_DEVICE_TABLE const
#define ZEROCC_UNROLL
#define ZEROCC_NO_UNROLL
#endif

namespace zerocc::kernels::cuda {

constexpr int kWarpThreads = 32, kBlockThreads = 256, kBlockWarps = kBlockThreads / kWarpThreads;

#ifdef __CUDACC__

constexpr uint32_t kWholeWarp = 0xffffffffU;

/// Knowing the bound, nvcc divides it with a shift.
ZEROCC_DEVICE int threadIndex() {
  __builtin_assume(threadIdx.x < kBlockThreads);
  return static_cast<int>(threadIdx.x);
}

ZEROCC_DEVICE int blockIndex() { return static_cast<int>(blockIdx.x); }
ZEROCC_DEVICE int blockCount() { return static_cast<int>(gridDim.x); }
ZEROCC_DEVICE void syncBlock() { __syncthreads(); }
ZEROCC_DEVICE bool anyInBlock(bool vote) { return __syncthreads_or(vote) != 0; }
ZEROCC_DEVICE void syncWarp() { __syncwarp(); }
ZEROCC_DEVICE uint32_t ballot(bool vote) { return __ballot_sync(kWholeWarp, vote); }
ZEROCC_DEVICE int lowestBit(uint32_t bits) { return __ffs(static_cast<int>(bits)) - 1; }
ZEROCC_DEVICE int countBits(uint32_t bits) { return __popc(bits); }
ZEROCC_DEVICE void raiseAtomically(uint32_t *word, uint32_t least) { atomicMax(word, least); }

ZEROCC_DEVICE uint32_t pickBytes(uint32_t low, uint32_t high, uint32_t places) {
  return __byte_perm(low, high, places);
}

template <typename T>
ZEROCC_DEVICE T shuffle(T value, int lane) {
  return __shfl_sync(kWholeWarp, value, lane);
}

ZEROCC_DEVICE void *sharedMemory() {
  extern __shared__ float4 dynamicShared[];
  return dynamicShared;
}

/// Without the second bound, ptxas spills a few registers to fit another block on a multiprocessor.
template <typename Kernel>
__global__ void __launch_bounds__(kBlockThreads, 1) entry(const __grid_constant__ Kernel kernel) {
  kernel.run();
}

#else

int threadIndex();
int blockIndex();
int blockCount();
void *sharedMemory();

// Every thread of the block must make the same call. Both are barriers.
void syncBlock();
bool anyInBlock(bool vote);

// Every thread of the warp must make the same call.
uint32_t ballot(bool vote);
uint64_t shuffleBits(uint64_t bits, int lane);

/// After it, the lanes see each other's stores.
inline void syncWarp() { ballot(/*vote=*/true); }

inline int lowestBit(uint32_t bits) { return __builtin_ctz(bits); }
inline int countBits(uint32_t bits) { return __builtin_popcount(bits); }

/// The order of the threads cannot change a maximum.
inline void raiseAtomically(uint32_t *word, uint32_t least) { *word = std::max(*word, least); }

/// Each hexadecimal digit of `places` names one of the eight bytes.
inline uint32_t pickBytes(uint32_t low, uint32_t high, uint32_t places) {
  uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t word = 0;
  for (int byte = 0; byte < 4; ++byte)
    word |= static_cast<uint32_t>(bytes >> 8 * (places >> 4 * byte & 7) & 0xff) << 8 * byte;
  return word;
}

template <typename T>
T shuffle(T value, int lane) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  return bitCast<T>(static_cast<Bits>(shuffleBits(bitCast<Bits>(value), lane)));
}

template <typename Kernel>
void entry(void **parameters) {
  static_cast<const Kernel *>(parameters[0])->run();
}

#endif

//===--- Tensor cores, and the copies that feed them ---===//
//
// A warp holds a matrix in pieces of 8 x 8. Of each piece, a lane has two neighbours in row
// `lane / 4`, from column `2 * (lane % 4)`: two floats, or one word with the first in its low half.

#ifdef __CUDACC__

ZEROCC_DEVICE uint32_t sharedAddress(const void *pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

template <int Bytes>
ZEROCC_DEVICE void startCopy(void *shared, const void *global, bool exists) {
  if constexpr (Bytes == 16) // only these can bypass the L1 cache
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(sharedAddress(shared)),
                 "l"(__cvta_generic_to_global(global)), "r"(exists ? Bytes : 0)
                 : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(sharedAddress(shared)),
                 "l"(__cvta_generic_to_global(global)), "n"(Bytes), "r"(exists ? Bytes : 0)
                 : "memory");
}

ZEROCC_DEVICE void awaitCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
ZEROCC_DEVICE void commitBatch() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Last>
ZEROCC_DEVICE void awaitBatchesButLast() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Last) : "memory");
}

ZEROCC_DEVICE void loadPieces(uint32_t (&pieces)[4], const void *row, bool transposed) {
#define ZEROCC_LDMATRIX(modifier)                                                                  \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];"      \
               : "=r"(pieces[0]), "=r"(pieces[1]), "=r"(pieces[2]), "=r"(pieces[3])                \
               : "r"(sharedAddress(row))                                                           \
               : "memory")
  if (transposed)
    ZEROCC_LDMATRIX(".trans");
  else
    ZEROCC_LDMATRIX("");
#undef ZEROCC_LDMATRIX
}

ZEROCC_DEVICE void multiplyAdd(FloatType type, float (&sums)[4], const uint32_t (&left)[4],
                               uint32_t right0, uint32_t right1) {
#define ZEROCC_MMA(types)                                                                          \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." types ".f32 "                              \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                        \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right0), "r"(right1))
  if (type == FloatType::BF16)
    ZEROCC_MMA("bf16.bf16");
  else
    ZEROCC_MMA("f16.f16");
#undef ZEROCC_MMA
}

ZEROCC_DEVICE uint32_t roundPair(FloatType type, float low, float high) {
  uint32_t word = 0;
  if (type == FloatType::BF16)
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  else
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

ZEROCC_DEVICE float fastExp2(float exponent) {
  float power = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

#else

void startCopyOf(int bytes, void *shared, const void *global, bool exists);

/// Copies 4 or 16 aligned bytes in the background, or zeros unless the source `exists`.
template <int Bytes>
void startCopy(void *shared, const void *global, bool exists) {
  startCopyOf(Bytes, shared, global, exists);
}

/// Waits for this thread's copies. Other threads see them after the next barrier.
void awaitCopies();

/// Makes a batch of the copies that this thread has started since its last. It may be empty.
void commitBatch();

void awaitBatchesButLastOf(int last);

/// As `awaitCopies`, for all batches but the `Last` most recent ones.
template <int Last>
void awaitBatchesButLast() {
  awaitBatchesButLastOf(Last);
}

/// The warp loads four pieces of 16-bit elements from shared memory. Each lane gives the address of
/// one aligned `row`: row `lane % 8` of piece `lane / 8`.
void loadPieces(uint32_t (&pieces)[4], const void *row, bool transposed);

/// The warp computes sums[16 x 8] += left[16 x 16] * right[8 x 16]'. The pieces of each matrix are
/// numbered downwards first.
void multiplyAdd(FloatType type, float (&sums)[4], const uint32_t (&left)[4], uint32_t right0,
                 uint32_t right1);

inline uint32_t roundPair(FloatType type, float low, float high) {
  auto narrow = type == FloatType::BF16 ? floatToBf16 : floatToF16;
  return narrow(low) | uint32_t{narrow(high)} << 16;
}

/// A GPU's is off by up to two units in the last place, and gives zero for a subnormal.
inline float fastExp2(float exponent) { return exponent < -126 ? 0 : __builtin_exp2f(exponent); }

#endif

//===--- Built on the above ---===//

template <typename Shared>
ZEROCC_DEVICE Shared &sharedAs() {
  return *static_cast<Shared *>(sharedMemory());
}

ZEROCC_DEVICE int laneIndex() { return threadIndex() % kWarpThreads; }
ZEROCC_DEVICE int64_t gridThread() { return int64_t{blockIndex()} * kBlockThreads + threadIndex(); }
ZEROCC_DEVICE int64_t gridThreads() { return int64_t{blockCount()} * kBlockThreads; }
ZEROCC_DEVICE int64_t gridWarp() { return gridThread() / kWarpThreads; }
ZEROCC_DEVICE int64_t gridWarps() { return int64_t{blockCount()} * kBlockWarps; }

/// Sums over each aligned run of `Lanes` lanes, in a fixed order. All of them get the same bits.
template <int Lanes, typename T>
ZEROCC_DEVICE T sumOverLanes(T value) {
  ZEROCC_UNROLL
  for (int distance = Lanes / 2; distance > 0; distance /= 2)
    value += shuffle(value, laneIndex() ^ distance);
  return value;
}

/// The sum over this lane and those before it.
template <typename T>
ZEROCC_DEVICE T sumUpToLane(T value) {
  ZEROCC_UNROLL
  for (int distance = 1; distance < kWarpThreads; distance *= 2) {
    T earlier = shuffle(value, (laneIndex() + kWarpThreads - distance) % kWarpThreads);
    value += laneIndex() >= distance ? earlier : 0;
  }
  return value;
}

/// `value` must not be NaN.
template <int Lanes, typename T>
ZEROCC_DEVICE T maxOverLanes(T value) {
  ZEROCC_UNROLL
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    T other = shuffle(value, laneIndex() ^ distance);
    value = other > value ? other : value;
  }
  return value;
}

ZEROCC_PORTABLE int64_t ceilDiv(int64_t count, int64_t divisor) {
  return (count + divisor - 1) / divisor;
}

/// `std::min`, which device code cannot call.
template <typename T>
ZEROCC_PORTABLE T lesserOf(T first, T second) {
  return second < first ? second : first;
}

/// The grid of a kernel whose threads each take `perThread` elements at a time, and loop.
inline int64_t streamingBlocks(int64_t elements, int64_t perThread) {
  return std::min(ceilDiv(elements, perThread * kBlockThreads), kMaxStreamingBlocks);
}

template <typename Kernel>
KernelLaunch launchOf(const Kernel &kernel, int64_t blocks, int threads = kBlockThreads) {
  static_assert(std::is_trivially_copyable_v<Kernel>);
  size_t sharedBytes = 0;
  if constexpr (requires { typename Kernel::Shared; }) {
    static_assert(sizeof(typename Kernel::Shared) <= kMaxSharedBytes);
    sharedBytes = sizeof(typename Kernel::Shared);
  }
  const auto *bytes = reinterpret_cast<const std::byte *>(&kernel);
  return {reinterpret_cast<const void *>(&entry<Kernel>), blocks, threads, sharedBytes,
          std::vector<std::byte>(bytes, bytes + sizeof kernel)};
}

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_SIMT_H
