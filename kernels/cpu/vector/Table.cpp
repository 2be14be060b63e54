// Compiled once for each instruction set.

#include "kernels/cpu/VectorKernels.h"
#include "kernels/cpu/vector/Attention.h"
#include "kernels/cpu/vector/Decode.h"
#include "kernels/cpu/vector/Float8.h"
#include "kernels/cpu/vector/PartialNorm.h"
#include "kernels/cpu/vector/Streams.h"
#include "kernels/cpu/vector/Sums.h"
#include "kernels/cpu/vector/Update.h"

namespace zerocc::kernels::cpu::ZEROCC_ISA {

const VectorKernels kTable = {.widen = widen,
                              .blend = blend,
                              .sum = sum,
                              .scatterAdd = scatterAdd,
                              .norm = norm,
                              .update = update,
                              .decode = decode,
                              .largestMagnitude = largestMagnitude,
                              .narrowToFp8 = narrowToFp8,
                              .widenFp8 = widenFp8,
                              .transposeBytes = transposeBytes,
                              .attention = kAttentionWith<FloatProducts>};

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
