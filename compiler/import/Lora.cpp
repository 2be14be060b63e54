#include "compiler/import/Lora.h"

#include "compiler/config/Claim.h"
#include "compiler/config/Field.h"
#include "passes/graph/Head.h"

#include <fmt/format.h>

#include <cmath>
#include <regex>
#include <set>

using namespace mlir;

namespace zerocc {

std::string moduleOf(std::string_view weight) {
  StringRef name = weight;
  name.consume_back(".weight");
  return name.str();
}

namespace {

using Names = std::set<std::string>;

/// The modules of a model that a target may name.
class Modules {
public:
  explicit Modules(ModuleOp model) {
    DenseSet<Operation *> heads = findHeads(model);
    model.walk([&](graph::MatmulOp matmul) {
      auto read = matmul.getRhs().getDefiningOp<graph::ReadOp>();
      if (read && graph::typeOf(read).getRank() == 2 && !heads.contains(matmul) &&
          linear.insert(moduleOf(read.getParameter())).second)
        layers.push_back({read.getParameter().str(), !matmul.getTransposeRhs()});
    });
    for (auto parameter : model.getOps<graph::ParameterOp>())
      if (parameter.getSymName().ends_with(".weight"))
        every.insert(moduleOf(parameter.getSymName()));
    every.insert(linear.begin(), linear.end());
    every.insert("lm_head");
  }

  Names matching(function_ref<bool(const std::string &)> matches, const std::string &place) const {
    Names found;
    for (const std::string &name : llvm::make_filter_range(every, matches)) {
      if (!linear.contains(name))
        fail("{} names {}, but only linear layers other than the head take an adapter; choose "
             "from {}",
             place, name, kinds());
      found.insert(name);
    }
    return found;
  }

  Names endingIn(const std::string &suffix, const std::string &place) const {
    return matching([&](auto &name) { return name == suffix || name.ends_with("." + suffix); },
                    place);
  }

  /// The last parts of the linear layers' names.
  std::string kinds() const {
    Names last;
    for (const std::string &name : linear)
      last.insert(name.substr(name.rfind('.') + 1));
    return fmt::to_string(fmt::join(last, ", "));
  }

  /// In order of first use.
  std::vector<LinearLayer> layers;
  Names linear;

private:
  Names every;
};

Names targetsOfFlag(StringRef list, const Modules &modules) {
  if (list == "all")
    return modules.linear;
  Names targets;
  for (StringRef word : llvm::split(list, ',')) {
    Names found = modules.endingIn(word.trim().str(), "'--lora_target'");
    if (found.empty())
      fail("'--lora_target' has '{}', which ends no layer's name; give all, or choose from {}",
           word.str(), modules.kinds());
    targets.merge(found);
  }
  return targets;
}

/// As in PEFT, a list holds suffixes, of which some may match nothing, and a string is a pattern.
Names targetsOfAdapter(const Field &field, const Modules &modules) {
  constexpr size_t kLongestPattern = 4096;
  Names targets;
  if (field.is("all-linear")) {
    targets = modules.linear;
  } else if (!field.value().is_string()) {
    for (const Field &suffix : field.elements())
      targets.merge(modules.endingIn(suffix.string(), field.place()));
  } else if (field.string().size() > kLongestPattern) {
    field.reject("a pattern may have {} characters, so list the layers instead", kLongestPattern);
  } else {
    try {
      std::regex pattern(field.string());
      targets = modules.matching([&](auto &name) { return std::regex_match(name, pattern); },
                                 field.place());
    } catch (const std::regex_error &error) {
      field.reject("that is no regular expression ({}), so list the layers instead", error.what());
    }
  }
  if (targets.empty())
    field.reject("that names no layer of this model, which has {}; check that the adapter is its",
                 modules.kinds());
  return targets;
}

Field readAdapterConfig(const std::filesystem::path &folder) {
  Field config = Field::read(folder / "adapter_config.json");
  config["peft_type"].choice({"LORA"});
  for (const char *key : {"use_dora", "use_qalora", "bias", "lora_bias", "modules_to_save",
                          "rank_pattern", "alpha_pattern", "exclude_modules", "layers_to_transform",
                          "layer_replication", "target_parameters", "trainable_token_indices",
                          "alora_invocation_tokens", "arrow_config", "megatron_config"})
    if (config[key].isSet())
      config[key].reject("only plain LoRA is supported, so use an adapter trained without it");
  // The other ways to start an adapter also change the base model's weights.
  if (Field start = config["init_lora_weights"]; start.value().is_string())
    start.choice({"gaussian", "eva", "orthogonal"});
  return config;
}

bool wantsLora(const LoraFlags &flags) {
  std::string type = flags.finetuningType.value_or(flags.adapter ? "lora" : "full");
  if (type != "full" && type != "lora")
    fail("'--finetuning_type' is '{}'; make it full or lora", type);
  if (type == "full" &&
      (flags.adapter || flags.rank || flags.alpha || flags.dropout || flags.targets))
    fail("--adapter_name_or_path and the --lora flags need '--finetuning_type' lora; give that, or "
         "leave them out");
  return type == "lora";
}

} // namespace

std::optional<Lora> resolveLora(const LoraFlags &flags, ModuleOp model,
                                const std::string &baseModel) {
  if (!wantsLora(flags))
    return std::nullopt;
  Modules modules(model);
  if (modules.linear.empty())
    fail("'--finetuning_type' is lora, but the model has no linear layer other than its head; "
         "train it in full");

  constexpr int64_t kUsual = 8, kMostRank = 1 << 16;
  constexpr double kMostAlpha = 1e9, kMostDropout = 0.9999;
  Claim<int64_t> rank;
  Claim<double> alpha, dropout;
  bool stabilized = false;
  Names targets = targetsOfFlag(flags.targets.value_or("all"), modules);
  Lora lora;
  if (flags.adapter) {
    Field config = readAdapterConfig(*flags.adapter);
    Field r = config["r"], a = config["lora_alpha"], p = config["lora_dropout"];
    rank.from(r.place(), r ? r.integer(1, kMostRank) : kUsual);
    alpha.from(a.place(), a ? a.number(0, kMostAlpha) : kUsual);
    dropout.from(p.place(), p ? p.number(0, kMostDropout) : 0);
    stabilized = config["use_rslora"] && config["use_rslora"].boolean();
    Names own = targetsOfAdapter(config["target_modules"], modules);
    if (flags.targets && own != targets)
      config["target_modules"].reject("'--lora_target' names other layers, so leave it out");
    targets = std::move(own);
    lora.adapterPath = std::filesystem::canonical(*flags.adapter);
  }
  LoraOptions &options = lora.options;
  options.rank = rank.from("'--lora_rank'", flags.rank, 1, kMostRank).value.value_or(kUsual);
  alpha.from("'--lora_alpha'", flags.alpha, 0, kMostAlpha);
  double numerator = alpha.value.value_or(2 * options.rank);
  options.scale = numerator / (stabilized ? std::sqrt(options.rank) : options.rank);
  options.dropout =
      dropout.from("'--lora_dropout'", flags.dropout, 0, kMostDropout).value.value_or(0);

  json::array targetModules;
  for (const LinearLayer &layer : modules.layers) {
    if (!targets.contains(moduleOf(layer.weight)))
      continue;
    lora.layers.push_back(layer);
    options.targets.push_back(layer.weight);
    targetModules.emplace_back(moduleOf(layer.weight));
  }
  // PEFT declares alpha an integer, and some of its readers insist.
  json::value alphaValue = numerator == std::floor(numerator)
                               ? json::value(static_cast<int64_t>(numerator))
                               : json::value(numerator);
  // What an exported model does is not known, and PEFT opens any model without a task.
  json::value taskType = model->hasAttr(graph::kVocabularyAttr) ? "CAUSAL_LM" : json::value();
  lora.adapterConfig = json::serialize(json::object{{"peft_type", "LORA"},
                                                    {"task_type", taskType},
                                                    {"base_model_name_or_path", baseModel},
                                                    {"r", options.rank},
                                                    {"lora_alpha", alphaValue},
                                                    {"lora_dropout", options.dropout},
                                                    {"use_rslora", stabilized},
                                                    {"bias", "none"},
                                                    {"fan_in_fan_out", lora.layers[0].fanInFanOut},
                                                    {"target_modules", targetModules}});
  return lora;
}

} // namespace zerocc
