// The attention layer of the families with rotary positions.

#ifndef ZEROCC_COMPILER_IMPORT_ROTARYATTENTION_H
#define ZEROCC_COMPILER_IMPORT_ROTARYATTENTION_H

#include "compiler/import/ModelBuilder.h"

#include <functional>

namespace zerocc {

/// The angle per position of each rotated pair of a head, from a transformers 4 or 5 config.
/// Only a `partial` family may leave part of the head unrotated.
std::vector<float> rotaryFrequencies(const Field &config, int64_t headSize, bool partial);

/// Grouped-query self-attention with rotary positions. Its layers share one table of angles.
class RotaryAttention {
public:
  using Value = mlir::Value;

  struct Style {
    bool inputBias = false, outputBias = false, partialRotary = false;
    llvm::StringRef outputName = "o_proj";
    /// If set, normalises each head of the queries ("q") and of the keys ("k").
    std::function<Value(const std::string &which, Value heads)> headNorm;
  };

  RotaryAttention(ModelBuilder &b, int64_t width, Style style);

  /// One layer's `self_attn`.
  Value operator()(Value x, int64_t window = 0);

private:
  Value rotate(Value heads);

  ModelBuilder &b;
  Style style;
  int64_t heads, keyHeads, headSize;
  Value cos, sin;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_ROTARYATTENTION_H
