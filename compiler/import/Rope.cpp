// Computes rotary frequencies, and scales them linearly or as Llama 3, YaRN or longrope do.

#include "compiler/import/Rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace zerocc {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

double numberOr(const Field &field, double absent) { return field ? field.number(0, 1e6) : absent; }

class Scaler {
public:
  Scaler(const Field &config, const Field &parameters, Rope &rope)
      : config(config), parameters(parameters), rope(rope) {}

  void linear() {
    for (float &frequency : rope.frequencies)
      frequency /= static_cast<float>(givenFactor());
  }

  /// Slows the waves that are long beside the first context, and blends into the short ones.
  void llama3() {
    double low = parameters["low_freq_factor"].number(1e-3, 1e6);
    double high = parameters["high_freq_factor"].number(low + 1e-3, 2e6);
    for (float &frequency : rope.frequencies) {
      double turns = context() * static_cast<double>(frequency) / kTurn;
      double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
      frequency *= kept + (1 - kept) / givenFactor();
    }
  }

  /// Likewise, but the blend is linear in the wave's index.
  void yarn(double base) {
    double width = 2.0 * std::ssize(rope.frequencies);
    auto indexThatTurns = [&](const Field &given, double usual) {
      double turns = numberOr(given, 0) > 0 ? given.number(0, 1e6) : usual;
      return width * std::log(context() / (turns * kTurn)) / (2 * std::log(base));
    };
    double low = indexThatTurns(parameters["beta_fast"], 32),
           high = indexThatTurns(parameters["beta_slow"], 1);
    if (Field truncates = parameters["truncate"]; !truncates || truncates.boolean())
      std::tie(low, high) = std::pair(std::floor(low), std::ceil(high));
    low = std::max(low, 0.0);
    high = std::min(high, width - 1);

    for (double index = 0; float &frequency : rope.frequencies) {
      double slowed = std::clamp((index++ - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
      frequency *= 1 - slowed + slowed / factor();
    }

    auto gainAt = [&](double weight) {
      return 1 + 0.1 * weight * std::log(std::max(factor(), 1.0));
    };
    double own = numberOr(parameters["mscale"], 0), all = numberOr(parameters["mscale_all_dim"], 0);
    rope.gain = numberOr(parameters["attention_factor"],
                         own > 0 && all > 0 ? gainAt(own) / gainAt(all) : gainAt(1));
  }

  /// Each wave has a factor of its own, and another for rows beyond the first context.
  void longrope() {
    rope.context = context();
    rope.longFrequencies = dividedBy(parameters["long_factor"]);
    rope.frequencies = dividedBy(parameters["short_factor"]);

    double growth =
        factor() > 1 ? std::log(factor()) / std::log(std::max<int64_t>(context(), 2)) : 0;
    rope.gain = numberOr(parameters["attention_factor"], std::sqrt(1 + growth));
  }

private:
  /// The length that the model was first trained on.
  int64_t context() const {
    return config["original_max_position_embeddings"]
        .orElse(parameters["original_max_position_embeddings"])
        .orElse(config["max_position_embeddings"])
        .integer(1, INT32_MAX);
  }

  double givenFactor() const { return parameters["factor"].number(1e-3, 1e6); }

  double factor() const {
    if (parameters["factor"])
      return givenFactor();
    return config["max_position_embeddings"].number(1, INT32_MAX) / context();
  }

  std::vector<float> dividedBy(const Field &list) const {
    std::vector<float> frequencies = rope.frequencies;
    std::vector<Field> factors = list.elements();
    if (factors.size() != frequencies.size())
      list.reject("it must have a number for each of the {} rotated pairs of a head",
                  frequencies.size());

    for (size_t index = 0; index < factors.size(); ++index)
      frequencies[index] /= static_cast<float>(factors[index].number(1e-3, 1e6));
    return frequencies;
  }

  const Field &config, &parameters;
  Rope &rope;
};

int64_t rotatedWidth(const Field &config, const Field &parameters, int64_t headSize, bool partial) {
  Field share = parameters["partial_rotary_factor"].orElse(config["partial_rotary_factor"]);
  auto width = static_cast<int64_t>(share ? headSize * share.number(0, 1) : headSize);
  if (!partial && width != headSize)
    share.reject("this model type rotates whole heads, so remove the key");
  if (width == 0 || width % 2 != 0)
    (share ? share : config["head_dim"])
        .reject("{} elements of each head would be rotated, which must be an even number", width);
  return width;
}

} // namespace

Rope readRope(const Field &config, int64_t headSize, const RopeStyle &style) {
  Field usual = config["rope_scaling"].isSet() ? config["rope_scaling"] : config["rope_parameters"];
  auto [parameters, otherBase] =
      style.parametersAndBase.value_or(std::pair(usual, config["rope_theta"]));
  for (const std::string &key : parameters.keys())
    if (parameters[key].value().is_object() || key == "mrope_section")
      parameters[key].reject("only one set of rotary positions for all layers is supported");

  // Rounded as transformers rounds them: a last-place error grows with the position.
  Field theta = parameters["rope_theta"].orElse(otherBase);
  float base = theta ? theta.number(1, 1e30) : 10000;
  int64_t width = rotatedWidth(config, parameters, headSize, style.partial);
  Rope rope;
  for (int64_t element = 0; element < width; element += 2)
    rope.frequencies.push_back(1 / std::pow(base, static_cast<float>(element) / width));

  Field type = parameters["rope_type"].orElse(parameters["type"]);
  if (!type)
    return rope;

  Scaler scaler(config, parameters, rope);
  if (style.scalesOnlyAsLongrope) {
    if (type.choice({"default", "longrope", "su", "yarn"}) > 0)
      scaler.longrope();
    return rope;
  }

  enum Scaling { None, Linear, Llama3, Yarn, Longrope };
  size_t scaling = type.choice({"default", "linear", "llama3", "yarn", "longrope"});
  if (scaling == Linear)
    scaler.linear();
  else if (scaling == Llama3)
    scaler.llama3();
  else if (scaling == Yarn)
    scaler.yarn(base);
  else if (scaling == Longrope)
    scaler.longrope();
  return rope;
}

} // namespace zerocc
