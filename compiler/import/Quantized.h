// Models that bitsandbytes has quantised, and what the low-precision flags ask of a model.

#ifndef ZEROCC_COMPILER_IMPORT_QUANTIZED_H
#define ZEROCC_COMPILER_IMPORT_QUANTIZED_H

#include "compiler/config/CompileFlags.h"
#include "compiler/config/Field.h"

#include "mlir/IR/BuiltinOps.h"

namespace zerocc {

/// A config.json's `quantization_config`.
struct Prequantized {
  Field section;
  FourBitOptions format;
  /// The starts, as regular expressions, or the ends of the names of modules that were left alone.
  std::vector<std::string> skipped;
};

/// None for a model that is not quantised. Any method but bitsandbytes' 4 bits is refused.
std::optional<Prequantized> readQuantizationConfig(const Field &section);

/// The format that a pre-quantised model dictates, with a warning for each flag that says
/// otherwise. The weights in `folder`, if it has any, say which tensors are quantised.
FourBitOptions formatOf(const Prequantized &model, const QuantizationFlags &flags,
                        mlir::ModuleOp module, const std::string &folder);

/// Refuses 4-bit weights in a job that `trainsWeights`, and FP8 beside 4 bits or DoRA. `model` may
/// be null.
void checkLowPrecision(const Options &options, const QuantizationFlags &flags,
                       const Prequantized *model, bool trainsWeights);

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_QUANTIZED_H
