// What PEFT's files call the tensors of an adapter.

#ifndef ZEROCC_PASSES_GRAPH_ADAPTERNAMES_H
#define ZEROCC_PASSES_GRAPH_ADAPTERNAMES_H

#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/Twine.h"

namespace zerocc {

/// The ends of the names of a layer's two factors, and of DoRA's lengths.
constexpr llvm::StringLiteral kDownSuffix = ".lora_A.weight", kUpSuffix = ".lora_B.weight",
                              kMagnitudeSuffix = ".lora_magnitude_vector";
/// Likewise, of a parameter that stands in for some rows of an embedding or a head.
constexpr llvm::StringLiteral kTrainedRowsSuffix = ".token_adapter.trainable_tokens_delta";

/// The name of the trained copy of a model's parameter.
inline std::string savedName(const llvm::Twine &parameter) {
  return ("base_model.model." + parameter).str();
}

/// The name of one of the tensors that adapt the matrix `weight`.
inline std::string adapterName(llvm::StringRef weight, llvm::StringRef suffix) {
  weight.consume_back(".weight");
  return savedName(weight + suffix);
}

/// The same for a stack of experts. PEFT wraps their module once for each stack that it adapts, so
/// the factors of the first of two lie `isWithinOther`.
inline std::string stackAdapterName(llvm::StringRef stack, bool isWithinOther,
                                    llvm::StringRef suffix) {
  return savedName(stack.rsplit('.').first + (isWithinOther ? ".base_layer" : "") + suffix);
}

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_ADAPTERNAMES_H
