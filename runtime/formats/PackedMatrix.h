// The 4-bit matrices in a folder that transformers saved with bitsandbytes.

#ifndef ZEROCC_RUNTIME_FORMATS_PACKEDMATRIX_H
#define ZEROCC_RUNTIME_FORMATS_PACKEDMATRIX_H

#include "kernels/FourBit.h"
#include "runtime/formats/Safetensors.h"

namespace zerocc::runtime {

/// 64 weights, with their scale.
struct FourBitRun {
  /// A byte's high half is the earlier weight.
  std::array<uint8_t, kernels::kFourBitRun / 2> codes = {};
  float scale = 0;
  /// What `scale` was decoded from, under double quantisation.
  uint8_t scaleCode = 0;

  float decode(int64_t index, kernels::Codebook codebook) const;
};

/// A matrix of outputs x inputs in 4 bits, wherever that comes from.
class FourBitMatrix {
public:
  FourBitMatrix(kernels::StoredType type, int64_t elements) : type(type), elements(elements) {}
  virtual ~FourBitMatrix() = default;

  /// The runs from number `first` on.
  virtual void read(int64_t first, std::span<FourBitRun> runs) const = 0;

  /// The weights from element `first` on.
  void decode(int64_t first, std::span<float> values) const;

  bool isNested() const { return type.scale == kernels::ElementType::I8; }
  int64_t runCount() const { return (elements + kernels::kFourBitRun - 1) / kernels::kFourBitRun; }

  const kernels::StoredType type;
  const int64_t elements;
  /// One for each `kGroupElements` if it is nested.
  std::vector<kernels::ScaleGroup> groups;
};

/// Joins the keys of each packed weight into one tensor, which reads as the floats that it stands
/// for. A key that is missing or malformed is refused by name.
void joinPackedMatrices(StoredTensors &tensors);

/// For a tensor that is `packed`.
void readUnpacked(const StoredTensor &tensor, int64_t first, std::span<float> values);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FORMATS_PACKEDMATRIX_H
