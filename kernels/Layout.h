// Types and sizes that the compiler plans memory with and that the kernels rely on.

#ifndef ZEROCC_KERNELS_LAYOUT_H
#define ZEROCC_KERNELS_LAYOUT_H

#include "kernels/Portable.h"

#include <cstdint>

namespace zerocc::kernels {

/// Tensors and shards in a bucket start at multiples of this many elements, so a block holds the
/// same values in every layout.
constexpr int64_t kBlockElements = 256;

/// The format of one number.
enum class ElementType : uint8_t { F32, BF16, F16, I32, I64, I8, I4, F8E4M3, F8E5M2 };

ZEROCC_PORTABLE constexpr int bitWidth(ElementType type) {
  switch (type) {
  case ElementType::I64:
    return 64;
  case ElementType::F32:
  case ElementType::I32:
    return 32;
  case ElementType::BF16:
  case ElementType::F16:
    return 16;
  case ElementType::I8:
  case ElementType::F8E4M3:
  case ElementType::F8E5M2:
    return 8;
  case ElementType::I4:
    return 4;
  }
  return 0;
}

ZEROCC_PORTABLE constexpr bool isFloat(ElementType type) {
  return type == ElementType::F32 || type == ElementType::BF16 || type == ElementType::F16;
}

ZEROCC_PORTABLE constexpr bool isFp8(ElementType type) {
  return type == ElementType::F8E4M3 || type == ElementType::F8E5M2;
}

/// The element types that kernels compute on.
enum class FloatType : uint8_t { F32, BF16, F16 };

/// `type` must be a float.
ZEROCC_PORTABLE constexpr FloatType floatType(ElementType type) {
  return type == ElementType::F32    ? FloatType::F32
         : type == ElementType::BF16 ? FloatType::BF16
                                     : FloatType::F16;
}

ZEROCC_PORTABLE constexpr ElementType elementType(FloatType type) {
  return type == FloatType::F32    ? ElementType::F32
         : type == FloatType::BF16 ? ElementType::BF16
                                   : ElementType::F16;
}

/// What the elements of a quantised block stand for: themselves, or places in a table of
/// Codebooks.h.
enum class Codebook : uint8_t { Integers, NF4, FP4, Signed, Unsigned };

/// The weights that share a scale under NF4 and FP4.
constexpr int64_t kFourBitRun = 64;

/// How a tensor lies in memory: as plain elements, or quantised. A quantised block is its
/// elements, then the scales that multiply them.
struct StoredType {
  constexpr StoredType() = default;
  ZEROCC_PORTABLE constexpr StoredType(ElementType element) : element(element) {}
  ZEROCC_PORTABLE constexpr StoredType(FloatType type) : element(elementType(type)) {}
  ZEROCC_PORTABLE constexpr StoredType(ElementType element, int32_t blockElements,
                                       ElementType scale, Codebook codebook = Codebook::Integers)
      : element(element), blockElements(blockElements), scale(scale), codebook(codebook) {}

  ElementType element = ElementType::F32;
  /// With 1 there are no blocks, and no scale.
  int32_t blockElements = 1;
  ElementType scale = ElementType::F32;
  Codebook codebook = Codebook::Integers;

  ZEROCC_PORTABLE constexpr bool isQuantized() const { return blockElements > 1; }

  /// Whether it is one of QLoRA's formats; see FourBit.h.
  ZEROCC_PORTABLE constexpr bool isFourBit() const {
    return codebook == Codebook::NF4 || codebook == Codebook::FP4;
  }

  /// It must hold plain floats.
  ZEROCC_PORTABLE constexpr FloatType asFloat() const { return floatType(element); }

  /// Of a block with its scales, or of one plain element.
  ZEROCC_PORTABLE constexpr int64_t blockBytes() const {
    int64_t scales = isFourBit() ? blockElements / kFourBitRun : isQuantized() ? 1 : 0;
    return (int64_t{blockElements} * bitWidth(element) + scales * bitWidth(scale)) / 8;
  }

  /// Rounded up to whole blocks.
  ZEROCC_PORTABLE constexpr int64_t bytesFor(int64_t elements) const {
    return (elements + blockElements - 1) / blockElements * blockBytes();
  }

  bool operator==(const StoredType &) const = default;
};

/// ZeRO++'s blocks of signed integers; Quantize.h gives their arithmetic.
constexpr StoredType kQ8 = {ElementType::I8, kBlockElements, ElementType::F32};
constexpr StoredType kQ4 = {ElementType::I4, kBlockElements, ElementType::F32};

/// QLoRA's weights. Under double quantisation their scales are `nested`: codes themselves.
constexpr StoredType fourBitType(Codebook codebook, bool nested) {
  return {ElementType::I4, kBlockElements, nested ? ElementType::I8 : ElementType::F32, codebook};
}

/// The first and the second moment of 8-bit AdamW.
constexpr StoredType kSigned8 = {ElementType::I8, kBlockElements, ElementType::F32,
                                 Codebook::Signed};
constexpr StoredType kUnsigned8 = {ElementType::I8, kBlockElements, ElementType::F32,
                                   Codebook::Unsigned};

/// Every buffer in an arena starts at a multiple of this many bytes.
constexpr int64_t kBufferAlignment = 256;

/// The room for each of Hyperparameters, StepState and StepDecision.
constexpr int64_t kRecordBytes = 512;

/// The 64-bit words in one rank's partial norm.
constexpr int64_t kNormWords = 8;

/// A step's statistics are a partial norm for each rank, then a loss sum and count for each global
/// micro-batch. A rank fills only its own words, so an integer all-reduce merges them exactly.
///
/// With experts, each micro-batch's balance loss follows, and then the `loads`: the tokens that
/// went to each expert of each layer, to which all ranks add.
///
/// With preferences, the two scores of each of a micro-batch's `scoredRows` come last, in a word.
ZEROCC_PORTABLE constexpr int64_t statisticsWords(int64_t worldSize, int64_t accumulation,
                                                  int64_t loads = 0, int64_t scoredRows = 0) {
  return worldSize * (kNormWords + accumulation * (1 + scoredRows)) +
         (loads > 0 ? worldSize * accumulation + loads : 0);
}

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_LAYOUT_H
