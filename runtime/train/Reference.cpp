// Checks that `--ref_model` can run as the compiled model, and keeps its results by row.

#include "runtime/train/Reference.h"

#include "runtime/base/Error.h"
#include "runtime/base/Hash.h"
#include "runtime/data/Hub.h"
#include "runtime/weights/ModelWriter.h"

#include <cmath>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

/// Parts of the keys of a config that change what a model computes, and perhaps no tensor's shape.
constexpr std::string_view kArithmeticKeys[] = {
    "act",     "clip", "eps",    "head",   "layer_types", "model_type", "norm_topk",
    "per_tok", "rope", "rotary", "scalar", "scale_attn",  "softcap",    "window"};

/// For these, null turns something off. For the others it stands for the usual value.
constexpr std::string_view kSwitchKeys[] = {"attn_logit_softcapping", "clip_qkv",
                                            "final_logit_softcapping", "sliding_window"};

/// Copies rotary parameters into `config`, under keys that start with `prefix`.
void flattenRope(const json::value &rope, const std::string &prefix, json::object &config) {
  if (!rope.is_object())
    return;
  for (const auto &[key, value] : rope.get_object())
    config[prefix + std::string(key.starts_with("rope_") ? key.substr(5) : key)] = value;
}

/// Those keys of a config, as either version of transformers writes them.
json::object arithmeticOf(json::object config) {
  if (config["use_sliding_window"] == json::value(false))
    for (const char *key : {"sliding_window", "max_window_layers", "layer_types"})
      config.erase(key);

  // The tensors' shapes show the first, and transformers derives the second.
  for (const char *key : {"head_dim", "_sliding_window_pattern"})
    config.erase(key);

  for (const char *key : {"rope_type", "rope_local_type"})
    config[key] = "default";
  json::value localBase = std::exchange(config["rope_local_base_freq"], nullptr);
  config["rope_local_theta"] = localBase;
  for (const char *name : {"rope_parameters", "rope_scaling"}) {
    json::value rope = std::exchange(config[name], nullptr);
    if (rope.is_object() && rope.get_object().contains("full_attention")) {
      flattenRope(rope.get_object()["sliding_attention"], "rope_local_", config);
      rope = json::value(rope.at("full_attention"));
    }
    flattenRope(rope, "rope_", config);
  }

  if (json::value share = std::exchange(config["rope_partial_rotary_factor"], nullptr);
      !share.is_null())
    config["partial_rotary_factor"] = share;

  json::object kept;
  for (const json::key_value_pair &entry : config) {
    std::string_view key = entry.key();
    auto isPart = [&](std::string_view part) { return key.find(part) != std::string_view::npos; };
    const json::value &value = entry.value();
    if (std::ranges::any_of(kArithmeticKeys, isPart) &&
        (!value.is_null() || std::ranges::count(kSwitchKeys, key) > 0))
      kept[key] = value.is_number() ? json::value(value.to_number<double>()) : value;
  }
  return kept;
}

/// The reference runs on the model's kernels, which have the model's config built in.
void checkSameArithmetic(const plan::Plan &plan, const fs::path &config) {
  if (!fs::exists(config))
    return;

  auto describe = [](const json::value &value) {
    return value.is_double() ? fmt::to_string(value.get_double()) : json::serialize(value);
  };
  json::object own =
      arithmeticOf(parsePlanConfig(plan::text(plan.model()->config()), "config.json"));
  json::object other = arithmeticOf(readJsonObject(config));
  for (const auto &[key, value] : other)
    if (own.contains(key) && own[key] != value)
      fail("{}: '{}' is {}, and the model's is {}", config.string(), std::string_view(key),
           describe(value), describe(own[key]));

  // Only the compiler knows what a family takes for a key that is left out.
  for (auto [one, another] : {std::pair(&own, &other), {&other, &own}})
    for (const auto &[key, value] : *one)
      if (!another->contains(key))
        fail("{}: '{}' is {} in {} config and not set in the other, so they may differ. If they do "
             "not, give both the same config.json",
             config.string(), std::string_view(key), describe(value),
             one == &own ? "the model's" : "this");
}

std::string keyOf(const plan::Plan &plan, const InitialWeights &weights, const Dataset &data) {
  uint64_t hash = hashSeed(weights.checksum(), SeedUse::Fingerprint, data.fingerprint(), 0);
  const plan::Training &training = *plan.training();
  return fmt::format("reference/{:016x}/{}{}", hash, plan::typeName(training.type()),
                     training.fp8() ? "+fp8" : "");
}

} // namespace

std::unique_ptr<InitialWeights> openReference(const plan::Plan &plan, const RunFlags &flags,
                                              const std::optional<fs::path> &start) {
  const std::string &named = flags.preferences.reference;
  if (!plan.training()->has_reference()) {
    if (!named.empty())
      warn("'--ref_model' has no effect, since this loss has no reference");
    return nullptr;
  }

  auto open = [&](const std::optional<fs::path> &source) {
    return std::make_unique<InitialWeights>(plan, source, flags.seed, /*continuesAdapter=*/false);
  };
  if (named.empty() && !plan::text(plan.model()->adapter_path()).empty())
    return open(start);
  if (named.empty() && !flags.trains)
    fail("'--do_train' is false, so the model would be its own reference and every reward 0; give "
         "'--ref_model', the model that its training started from");
  if (named.empty())
    return nullptr;

  fs::path folder = fetchModel(named, /*withWeights=*/true, plan::text(plan.tools_path()));
  if (!fs::is_directory(folder) || fs::exists(folder / "adapter_config.json"))
    fail("'--ref_model' is '{}', which is not the folder of a whole model; name one that "
         "save_pretrained or zerocc merge wrote",
         named);

  try {
    checkSameArithmetic(plan, folder / "config.json");
    return open(folder);
  } catch (const Error &error) {
    // The remedy that follows is for the model's own weights.
    std::string_view problem = error.what();
    fail("'--ref_model' must be whole weights of the same shape and config as the model: {}",
         problem.substr(0, problem.rfind("; ")));
  }
}

ReferenceTable::ReferenceTable(const plan::Plan &plan, const InitialWeights &weights,
                               const Dataset &data, const Checkpoint *checkpoint)
    : key(keyOf(plan, weights, data)), byDocument(data.documentCount(), NAN) {
  std::span<std::byte> bytes = std::as_writable_bytes(std::span(byDocument));
  if (checkpoint && checkpoint->size(key) == bytes.size())
    CheckpointReader(*checkpoint).read(key, [&](uint64_t offset, std::span<const std::byte> part) {
      std::ranges::copy(part, &bytes[offset]);
    });
}

bool ReferenceTable::lacksAny(std::span<const Answer> answers) const {
  return std::ranges::any_of(answers, [&](const Answer &answer) {
    return answer.sign != 0 && std::isnan(byDocument[answer.document]);
  });
}

void ReferenceTable::record(std::span<const ScoredAnswer> answers) {
  for (const ScoredAnswer &answer : answers) {
    if (!std::isfinite(answer.logProbability))
      fail("the reference gives an answer a log-probability of {}; check its weights, and under "
           "fp16 train with --bf16",
           answer.logProbability);
    if (float &value = byDocument[answer.document]; std::isnan(value))
      value = answer.logProbability;
  }
}

void ReferenceTable::save(ShardWriter &writer) const {
  writer.add(key, {reinterpret_cast<const char *>(byDocument.data()), values().size_bytes()});
}

} // namespace zerocc::runtime
