// Runs device code on the host: a fiber for each thread, and one block after another.
//
// A warp runs as far ahead of the others as the barriers allow, and shared memory starts as NaN.
// A missing barrier or an unwritten tile therefore changes the result in one order or the other.
// So does a missing wait: a background copy leaves NaN until its thread waits for it.

#ifndef ZEROCC_TEST_CUDA_EMULATOR_H
#define ZEROCC_TEST_CUDA_EMULATOR_H

#include <cstddef>
#include <span>

namespace zerocc::kernels::cuda {

/// The order of blocks, of warps and of lanes.
enum class Order { Ascending, Descending };

using EmulatedEntry = void (*)(void **parameters);

/// Throws `std::logic_error` if threads disagree on a barrier or a shuffle. One grid at a time.
void emulate(const void *entry, int blocks, int threads, void **parameters, size_t sharedBytes,
             Order order);

/// For an instruction that a whole warp executes together. When each lane has come with its
/// `operands`, `instruction` runs once on those of all.
using WarpInstruction = void (*)(std::span<void *const> operandsByLane);
void executeAsWarp(WarpInstruction instruction, void *operands);

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_TEST_CUDA_EMULATOR_H
