// Draws uniform weights, and normal ones from a table of quantiles.

#include "runtime/weights/RandomWeights.h"

#include "kernels/Random.h"
#include "runtime/base/Hash.h"

#include <cmath>
#include <numbers>

namespace zerocc::runtime {
namespace {

constexpr int kQuantiles = 1 << 16;

/// The standard normal at the midpoints of equally likely intervals, out to 4.3 deviations. Looking
/// one up is several times quicker than a logarithm and a cosine.
std::vector<float> normalQuantiles() {
  std::vector<float> quantiles(kQuantiles);
  double x = 0;
  for (int index = kQuantiles / 2; index < kQuantiles; ++index) {
    double tail = (kQuantiles - index - 0.5) / kQuantiles;
    // Newton's method, from the previous quantile.
    double change = 1;
    while (std::abs(change) > 1e-9) {
      double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
      change = (std::erfc(x / std::numbers::sqrt2) / 2 - tail) / density;
      x += change;
    }
    quantiles[index] = static_cast<float>(x);
    quantiles[kQuantiles - 1 - index] = -quantiles[index];
  }
  return quantiles;
}

void drawUniform(uint64_t seed, uint64_t name, int64_t first, std::span<float> out) {
  // The generator counts in 32 bits, so each run of that many elements has its own key.
  constexpr int64_t kRun = int64_t{1} << 32;
  while (!out.empty()) {
    uint64_t key = hashSeed(seed, SeedUse::Weights, name, first / kRun);
    int64_t count = std::min<int64_t>(std::ssize(out), kRun - first % kRun);
    for (int64_t index = 0; index < count; ++index)
      out[index] = kernels::uniform(key, key >> 32, 0, first + index);
    first += count;
    out = out.subspan(count);
  }
}

} // namespace

void drawNormal(std::string_view name, float deviation, uint64_t seed, int64_t first,
                std::span<float> out) {
  static const std::vector<float> quantiles = normalQuantiles();
  drawUniform(seed, hashName(name), first, out);
  for (float &value : out)
    value = deviation * quantiles[static_cast<int>(value * kQuantiles)];
}

void drawWeights(const plan::Parameter &parameter, uint64_t seed, int64_t first,
                 std::span<float> out) {
  float scale = parameter.scale();
  std::string_view name = plan::text(parameter.name());
  if (parameter.initializer() == plan::Initializer::Constant) {
    std::ranges::fill(out, scale);
  } else if (parameter.initializer() == plan::Initializer::Uniform) {
    drawUniform(seed, hashName(name), first, out);
    for (float &value : out)
      value = scale * (2 * value - 1);
  } else {
    drawNormal(name, scale, seed, first, out);
  }
}

} // namespace zerocc::runtime
