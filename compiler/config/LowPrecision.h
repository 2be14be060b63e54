// Reads the flags of QLoRA, 8-bit AdamW and FP8.

#ifndef ZEROCC_COMPILER_CONFIG_LOWPRECISION_H
#define ZEROCC_COMPILER_CONFIG_LOWPRECISION_H

#include "compiler/config/CompileFlags.h"
#include "compiler/config/DeepSpeedConfig.h"

namespace zerocc {

/// `options` must have its hardware. What depends on the model or on LoRA is checked later.
void resolveLowPrecision(Options &options, const CompileFlags &flags,
                         const DeepSpeedConfig &config);

/// Whether the target can multiply in FP8, as far as is known.
bool hasFp8(const Options &options);

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_LOWPRECISION_H
