// A frozen weight as QLoRA keeps it, whether its file has it so or not.

#ifndef ZEROCC_RUNTIME_WEIGHTS_FOURBITWEIGHT_H
#define ZEROCC_RUNTIME_WEIGHTS_FOURBITWEIGHT_H

#include "runtime/formats/PackedMatrix.h"

namespace zerocc::runtime {

/// Equal matrices end to end: one, or a stack of experts. Each is outputs x inputs, and is
/// quantised by itself, as bitsandbytes would. No more than a chunk of one is ever in memory.
class FourBitWeight {
public:
  /// Quantises `parameter` from its floats, rounded to the training type. Under double quantisation
  /// it reads them through once now, since a matrix's mean scale is needed for any part of it.
  FourBitWeight(const plan::Parameter &parameter, kernels::StoredType type, plan::DType training,
                const FloatSource &source);

  /// Takes matrices that are `packed`, unchanged.
  explicit FourBitWeight(std::span<const StoredTensor> tensors);

  /// The blocks of `count` elements from `first`, which starts one. Zeros fill the last.
  std::vector<std::byte> blocks(int64_t first, int64_t count) const;

  /// What decodes the scale of that element, under double quantisation.
  kernels::ScaleGroup groupOf(int64_t element) const;

  /// The values that kernels will see, before those round them. They must lie in one matrix.
  void decode(int64_t first, std::span<float> values) const;

private:
  int64_t matrixElements() const { return matrices.front()->elements; }

  std::vector<std::shared_ptr<const FourBitMatrix>> matrices;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_WEIGHTS_FOURBITWEIGHT_H
