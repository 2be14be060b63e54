// The flags of `zerocc compile`, before they meet the DeepSpeed config.

#ifndef ZEROCC_COMPILER_CONFIG_COMPILEFLAGS_H
#define ZEROCC_COMPILER_CONFIG_COMPILEFLAGS_H

#include "compiler/Options.h"

namespace zerocc {

struct LoraFlags {
  std::optional<std::string> finetuningType, targets, parameters, adapter, tokens,
      additionalTargets;
  std::optional<int64_t> rank;
  std::optional<double> alpha, dropout;
  std::optional<bool> stabilized, decomposed;
  /// The vocabulary changes, so the embedding and the head are trained whole. It is no flag's.
  bool savesTokenMatrices = false;
};

/// Each list has commas.
struct VocabularyFlags {
  std::string plainTokens, specialTokens;
  bool resizes = false;
};

/// What `--finetuning_type freeze` trains.
struct FreezeFlags {
  /// The last so many layers, or if it is negative the first.
  int64_t layers = 2;
  /// Lists of modules: within those layers, and outside all layers.
  std::string modules = "all", extraModules;
};

/// QLoRA's.
struct QuantizationFlags {
  std::optional<int64_t> bits;
  std::optional<std::string> method, type;
  std::optional<bool> nested;
};

/// The flags that are fixed when compiling, as given. An optional is empty when its flag was not.
struct CompileFlags {
  std::optional<std::string> deepspeed, target, hardware, interNodeBandwidth, memoryLimit;
  /// Empty for this machine's processor.
  std::string cpu;
  std::optional<int64_t> worldSize, ranksPerNode, rowLength, microBatch, accumulation;
  std::optional<bool> bf16, fp16;
  LoraFlags lora;
  QuantizationFlags quantization;
  std::optional<std::string> optimizer;
  FreezeFlags freeze;
  VocabularyFlags vocabulary;
  double embeddingNoise = 0;
  std::optional<double> balanceCoefficient;
  std::string expertRanks = "auto", sequenceRanks = "auto";
  bool usesMuon = false;
  std::string rowLengths = "auto", attentionKernel = "auto";

  /// A flag on which the config has no say sets its option directly.
  Options options;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_COMPILEFLAGS_H
