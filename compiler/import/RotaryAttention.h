// The attention layer of the families with rotary positions.

#ifndef ZEROCC_COMPILER_IMPORT_ROTARYATTENTION_H
#define ZEROCC_COMPILER_IMPORT_ROTARYATTENTION_H

#include "compiler/import/ModelBuilder.h"
#include "compiler/import/Rope.h"

#include <functional>

namespace zerocc {

/// Grouped-query self-attention with rotary positions. Its layers share one table of angles.
class RotaryAttention {
public:
  using Value = mlir::Value;

  struct Style {
    bool inputBias = false, outputBias = false;
    /// Whether one layer, `qkv_proj`, gives the queries, the keys and the values.
    bool fusesInputs = false;
    RopeStyle rope;
    llvm::StringRef outputName = "o_proj";
    /// If set, normalises each head of the queries ("q") and of the keys ("k").
    std::function<Value(const std::string &which, Value heads)> headNorm;
    /// If set, is applied to the whole of "q", "k" and "v" before they are split into heads.
    std::function<Value(const std::string &which, Value projected)> afterProjection;
    /// The factor of the scores, or 0 for one over the root of the head size; and their cap.
    double scale = 0, softcap = 0;
  };

  RotaryAttention(ModelBuilder &b, int64_t width, Style style);

  /// One layer's `self_attn`.
  Value operator()(Value x, int64_t window = 0);

private:
  Value frequenciesOf(const Rope &rope);
  std::array<Value, 3> project(Value x);
  Value rotate(Value heads);

  ModelBuilder &b;
  Style style;
  int64_t heads, keyHeads, headSize;
  Value cos, sin;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_ROTARYATTENTION_H
