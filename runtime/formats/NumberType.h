// Describes the element types in files of tensors.

#ifndef ZEROCC_RUNTIME_FORMATS_NUMBERTYPE_H
#define ZEROCC_RUNTIME_FORMATS_NUMBERTYPE_H

#include <cstdint>
#include <span>
#include <string_view>

namespace zerocc::runtime {

/// A type of the elements in a file of tensors.
struct NumberType {
  /// As safetensors names it, and as torch.export numbers it.
  std::string_view name;
  int64_t torchCode;
  int64_t bytes;
  bool isFloat;
  /// Fills `numbers` from consecutive elements, which need not be aligned.
  void (*load)(const void *elements, std::span<double> numbers);

  /// Both give null for a complex or an 8-bit float type.
  static const NumberType *named(std::string_view name);
  static const NumberType *ofTorchCode(int64_t code);
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FORMATS_NUMBERTYPE_H
