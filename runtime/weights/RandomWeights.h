// Draws random initial weights that do not depend on the layout.

#ifndef ZEROCC_RUNTIME_WEIGHTS_RANDOMWEIGHTS_H
#define ZEROCC_RUNTIME_WEIGHTS_RANDOMWEIGHTS_H

#include "runtime/formats/Plan.h"

namespace zerocc::runtime {

/// Draws elements from `first` on by the parameter's initializer. Each depends only on the seed,
/// the parameter's name and its own index, so every layout starts from the same weights.
void drawWeights(const plan::Parameter &parameter, uint64_t seed, int64_t first,
                 std::span<float> out);

/// Likewise, from the normal distribution, for the tensor `name`.
void drawNormal(std::string_view name, float deviation, uint64_t seed, int64_t first,
                std::span<float> out);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_WEIGHTS_RANDOMWEIGHTS_H
