// Declares the model families that can be built from a config.json.

#ifndef ZEROCC_COMPILER_IMPORT_FAMILIES_H
#define ZEROCC_COMPILER_IMPORT_FAMILIES_H

#include <string_view>

namespace zerocc {

class ModelBuilder;

/// One `model_type` of transformers.
struct Family {
  std::string_view type;
  /// How the name of its class for sequence classification starts; empty if there is none.
  std::string_view className;
  /// The JSON of what transformers assumes for keys that a config leaves out.
  std::string_view defaults;
  void (*build)(ModelBuilder &);
  bool learnsPositions = false;
};

extern const Family kGemma2, kGemma3, kGpt2, kLlama, kMistral, kOlmo2, kPhi, kPhi3, kQwen2, kQwen3;
extern const Family kMixtral, kOlmoe, kQwen2Moe, kQwen3Moe;

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_FAMILIES_H
