// The frequencies of rotary positions, with their scaling for long rows.

#ifndef ZEROCC_COMPILER_IMPORT_ROPE_H
#define ZEROCC_COMPILER_IMPORT_ROPE_H

#include "compiler/config/Field.h"

namespace zerocc {

struct RopeStyle {
  /// Whether part of each head may stay unrotated.
  bool partial = false;
  /// Phi-3's older configs call longrope "su" or "yarn".
  bool scalesOnlyAsLongrope = false;
  /// For a family with several sets of positions: where this one's parameters are, and its base if
  /// they lack one.
  std::optional<std::pair<Field, Field>> parametersAndBase = {};
};

struct Rope {
  /// The angle per position of each rotated pair of a head.
  std::vector<float> frequencies;
  /// longrope's, for a micro-batch with a row of more than `context` tokens; otherwise empty.
  std::vector<float> longFrequencies = {};
  int64_t context = 0;
  /// What multiplies the sines and the cosines.
  double gain = 1;
};

/// From a transformers 4 or 5 config.
Rope readRope(const Field &config, int64_t headSize, const RopeStyle &style);

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_ROPE_H
