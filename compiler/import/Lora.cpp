// Resolves which modules and tokens LoRA trains, from the flags or an adapter's config.

#include "compiler/import/Lora.h"

#include "compiler/config/Claim.h"
#include "compiler/config/Field.h"
#include "compiler/import/AdaptedStacks.h"
#include "compiler/import/SavedModules.h"
#include "passes/Utilities.h"
#include "passes/graph/AdapterNames.h"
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

std::vector<std::string> namesOf(graph::ParameterOp parameter) {
  std::vector<std::string> names{parameter.getSymName().str()};
  if (ArrayAttr aliases = parameter.getAliasesAttr())
    for (StringRef alias : aliases.getAsValueRange<StringAttr>())
      names.push_back(alias.str());
  return names;
}

std::vector<std::string> storedNamesOf(graph::ParameterOp parameter) {
  std::vector<std::string> names = namesOf(parameter);
  if (ArrayAttr pieces = parameter.getPiecesAttr(); pieces && parameter.getChosen() == 0)
    names.push_back(cast<StringAttr>(pieces[0]).str());
  return names;
}

bool isRewardModel(ModuleOp model) {
  auto function = model.lookupSymbol<func::FuncOp>(graph::kModelFunction);
  return model.lookupSymbol(plan::kRewardHead) && scoresOf(function);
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
          !isRouter(matmul) && linear.insert(moduleOf(read.getParameter())).second)
        layers.push_back({read.getParameter().str(), !matmul.getTransposeRhs()});
    });
    for (auto parameter : model.getOps<graph::ParameterOp>())
      if (parameter.getSymName().ends_with(".weight"))
        every.insert(moduleOf(parameter.getSymName()));
    every.insert(linear.begin(), linear.end());
    every.insert("lm_head");
    model.walk([&](graph::MixtureOp) { hasExperts = true; });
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
  bool hasExperts = false;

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
      fail("'--lora_target' has '{}', which ends no layer's name; give all, or choose from {}{}",
           word.str(), modules.kinds(),
           modules.hasExperts ? ". Experts go in '--lora_parameters'" : "");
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
  for (const char *key :
       {"use_qalora", "bias", "lora_bias", "exclude_modules", "layers_to_transform",
        "layer_replication", "alora_invocation_tokens", "arrow_config", "megatron_config"})
    if (config[key].isSet())
      config[key].reject(
          "that kind of LoRA is not supported, so use an adapter trained without it");
  if (Field tying = config["ensure_weight_tying"];
      tying.isSet() && config["modules_to_save"].isSet())
    tying.reject("saved modules are never tied here, so use PEFT for it");
  // The other ways to start an adapter also change the base model's weights.
  if (Field start = config["init_lora_weights"]; start.value().is_string())
    start.choice({"gaussian", "eva", "orthogonal"});
  return config;
}

std::vector<int64_t> tokensOfFlag(StringRef list) {
  std::vector<int64_t> tokens;
  for (StringRef word : llvm::split(list.trim("[] "), ','))
    if (word.trim().getAsInteger(10, tokens.emplace_back()))
      fail("'--trainable_token_indices' has '{}'; give the numbers of tokens, with commas",
           word.str());
  return tokens;
}

/// In PEFT, a list is for the embedding, and an object has a list for each module.
void addTokensOfAdapter(const Field &field, const TokenMatrices &matrices, LoraOptions &options) {
  auto add = [&](const std::string &matrix, const Field &list) {
    std::vector<int64_t> tokens;
    for (const Field &token : list.elements())
      tokens.push_back(token.integer(0, INT32_MAX));
    if (!options.tokens.empty() && tokens != options.tokens)
      field.reject("the embedding and the head must have the same tokens, so use PEFT for it");

    options.tokens = tokens;
    if (!llvm::is_contained(options.tokenMatrices, matrix))
      options.tokenMatrices.push_back(matrix);
  };
  if (field.value().is_array())
    return add(matrices.embedding, field);

  for (const std::string &name : field.keys()) {
    auto isNamed = [&](auto &matrix) { return ("." + moduleOf(matrix)).ends_with("." + name); };
    if (!isNamed(matrices.embedding) && !isNamed(matrices.head) && name != "lm_head")
      field.reject("'{}' is neither the embedding nor the head, so use PEFT for it", name);
    if (!isNamed(matrices.embedding) && matrices.head == matrices.embedding &&
        field.keys().size() == 1)
      field.reject("the head is tied to the embedding, which it leaves out, so use PEFT for it");
    add(isNamed(matrices.embedding) ? matrices.embedding : matrices.head, field[name]);
  }
}

/// Those of an adapter that is continued come first, so that its rows keep their places. Returns
/// the adapter config's `trainable_token_indices`.
json::value resolveTokens(const LoraFlags &flags, const Field &ofAdapter, ModuleOp model,
                          LoraOptions &options) {
  if (!flags.tokens && !ofAdapter.isSet())
    return nullptr;

  std::string place = flags.tokens ? "'--trainable_token_indices'" : ofAdapter.place();
  std::optional<TokenMatrices> matrices = findTokenMatrices(model);
  if (!matrices)
    fail("{} needs a model with an embedding and a head for the same tokens; leave it out", place);

  if (ofAdapter.isSet())
    addTokensOfAdapter(ofAdapter, *matrices, options);
  if (flags.tokens) {
    SetVector<int64_t> tokens(llvm::from_range, options.tokens);
    tokens.insert_range(tokensOfFlag(*flags.tokens));
    options.tokens.assign(tokens.begin(), tokens.end());
    options.tokenMatrices = {matrices->embedding};
    if (matrices->head != matrices->embedding)
      options.tokenMatrices.push_back(matrices->head);
  }

  int64_t vocabulary =
      model.lookupSymbol<graph::ParameterOp>(matrices->head).getType().getDimSize(0);
  for (int64_t token : options.tokens)
    if (token < 0 || token >= vocabulary)
      fail("{} has {}, which is outside the model's vocabulary of {}; correct it", place, token,
           vocabulary);

  json::object listed;
  for (const std::string &matrix : options.tokenMatrices)
    listed[moduleOf(matrix)] = json::array(options.tokens.begin(), options.tokens.end());
  return listed;
}

SavedModules resolveSaved(const LoraFlags &flags, const Field &ofAdapter, ModuleOp model) {
  SavedModules saved(model);
  for (const Field &ending : ofAdapter.elements())
    saved.add(ending.string(), ofAdapter.place(), /*isContinued=*/true);

  if (isRewardModel(model))
    saved.add(moduleOf(plan::kRewardHead), "'--stage'");

  if (flags.additionalTargets)
    for (StringRef word : llvm::split(*flags.additionalTargets, ','))
      if (!saved.add(word.trim().str(), "'--additional_target'"))
        fail("'--additional_target' has '{}', which ends no module's name; give names such as "
             "embed_tokens,lm_head",
             word.str());

  if (std::optional<TokenMatrices> matrices = findTokenMatrices(model);
      matrices && flags.savesTokenMatrices) {
    std::string embedding = moduleOf(matrices->embedding);
    for (const std::string &ending : {embedding.substr(embedding.rfind('.') + 1), {"lm_head"}})
      saved.add(ending, "'--resize_vocab'");
  }
  return saved;
}

/// Has the adapter's config and its tensors' starts say what is trained besides the factors.
void addSaved(const SavedModules &saved, const Field &tokensOfAdapter, Lora &lora,
              json::object &config) {
  for (const auto &[weight, start] : saved.starts) {
    bool hasTrainedRows = llvm::any_of(lora.options.tokenMatrices, [&](auto &matrix) {
      return llvm::is_contained(start.sources, matrix);
    });
    if (hasTrainedRows && tokensOfAdapter.isSet())
      fail(
          "{} has trained some rows of '{}', which new tokens or '--additional_target' would train "
          "whole; merge the adapter with `zerocc merge`, and start from that model",
          tokensOfAdapter.place(), weight);
    if (hasTrainedRows)
      fail(
          "'{}' is trained whole, so it cannot have single rows trained, for tokens of the data "
          "that the model never learnt or for '--trainable_token_indices'; name both the embedding "
          "and the head in '--additional_target', and list no tokens",
          weight);

    lora.options.saved.push_back(weight);
    lora.starts.push_back(start);
  }

  if (!saved.endings.empty())
    config["modules_to_save"] = json::array(saved.endings.begin(), saved.endings.end());
}

void addMagnitudes(Lora &lora, json::object &config) {
  config["use_dora"] = true;

  // An adapter that is continued has its own, but the reference is the model without it.
  for (const LinearLayer &layer : lora.layers) {
    plan::StartT &start = lora.starts.emplace_back();
    start.parameter = adapterName(layer.weight, kMagnitudeSuffix);
    start.sources = {layer.weight};
    start.kind = layer.fanInFanOut ? plan::StartKind::ColumnNorms : plan::StartKind::RowNorms;
  }
}

} // namespace

std::optional<TokenMatrices> findTokenMatrices(ModuleOp model) {
  DenseSet<Operation *> heads = findHeads(model);
  auto product = heads.size() == 1 ? cast<graph::MatmulOp>(*heads.begin()) : nullptr;
  auto head = product && product.getTransposeRhs() ? product.getRhs().getDefiningOp<graph::ReadOp>()
                                                   : nullptr;
  if (!head && !isRewardModel(model))
    return std::nullopt;

  // A table of positions may have as many rows, but is read later.
  std::optional<TokenMatrices> found;
  model.walk([&](graph::GatherOp gather) {
    auto table = gather.getTable().getDefiningOp<graph::ReadOp>();
    if (!found && table && (!head || graph::shapeOf(table)[0] == graph::shapeOf(head)[0]))
      found = {table.getParameter().str(), (head ? head : table).getParameter().str()};
  });
  return found;
}

static bool wantsLora(const LoraFlags &flags) {
  std::string type = flags.finetuningType.value_or(flags.adapter ? "lora" : "full");
  if (type != "full" && type != "freeze" && type != "lora")
    fail("'--finetuning_type' is '{}'; make it full, freeze or lora", type);
  if (type != "lora" &&
      (flags.adapter || flags.rank || flags.alpha || flags.dropout || flags.targets ||
       flags.parameters || flags.tokens || flags.additionalTargets || flags.stabilized == true ||
       flags.decomposed == true))
    fail("--adapter_name_or_path, --additional_target, --trainable_token_indices, --use_dora, "
         "--use_rslora and the --lora flags need '--finetuning_type' lora; give that, or leave "
         "them out");
  return type == "lora";
}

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
  Claim<bool> rootScaled, decomposed;
  Lora lora;
  Field adapter;
  if (flags.adapter) {
    const Field &config = adapter = readAdapterConfig(*flags.adapter);
    Field r = config["r"], a = config["lora_alpha"], p = config["lora_dropout"];
    rank.from(r.place(), r ? r.integer(1, kMostRank) : kUsual);
    alpha.from(a.place(), a ? a.number(0, kMostAlpha) : kUsual);
    dropout.from(p.place(), p ? p.number(0, kMostDropout) : 0);
    rootScaled.from(config["use_rslora"].place(),
                    config["use_rslora"] && config["use_rslora"].boolean());
    decomposed.from(config["use_dora"].place(), config["use_dora"] && config["use_dora"].boolean());
    lora.adapterPath = std::filesystem::canonical(*flags.adapter);
  }

  LoraOptions &options = lora.options;
  AdaptedParameters parameters = resolveParameters(flags, adapter, model);
  options.stacks = parameters.stacks;
  options.doublesFusedRank = doublesFusedRank(adapter);
  Field targetsOfContinued = adapter["target_modules"],
        tokensOfAdapter = adapter["trainable_token_indices"];

  // A layer that is trained whole takes no factors.
  SavedModules saved = resolveSaved(flags, adapter["modules_to_save"], model);
  auto unsaved = [&](Names names) {
    std::erase_if(names, [&](auto &name) { return saved.contains(name + ".weight"); });
    return names;
  };
  Names targets = unsaved(targetsOfFlag(flags.targets.value_or("all"), modules));
  if (flags.adapter) {
    bool hasNoModules = !parameters.empty() && !targetsOfContinued.isSet();
    Names own = hasNoModules ? Names() : unsaved(targetsOfAdapter(targetsOfContinued, modules));
    if (flags.targets && own != targets)
      targetsOfContinued.reject("'--lora_target' names other layers, so leave it out");
    targets = std::move(own);
  }
  if (targets.empty() && parameters.empty())
    fail("'--additional_target' leaves no layer for LoRA; train with '--finetuning_type' freeze");

  options.rank = rank.from("'--lora_rank'", flags.rank, 1, kMostRank).value.value_or(kUsual);
  alpha.from("'--lora_alpha'", flags.alpha, 0, kMostAlpha);
  // A job that continues an adapter often spells out the default, which is no claim on the adapter.
  if (flags.stabilized == true)
    rootScaled.from("'--use_rslora'", true);
  if (flags.decomposed == true)
    decomposed.from("'--use_dora'", true);
  options.decomposed = decomposed.value.value_or(false);
  bool stabilized = rootScaled.value.value_or(false);
  double numerator = alpha.value.value_or(2 * options.rank);
  options.scale = numerator / (stabilized ? std::sqrt(options.rank) : options.rank);
  options.dropout =
      dropout.from("'--lora_dropout'", flags.dropout, 0, kMostDropout).value.value_or(0);

  if (!parameters.empty() && (options.decomposed || options.dropout > 0))
    fail("{} is set, and PEFT has no such thing for experts; leave it out, or leave the experts "
         "out of '--lora_parameters'",
         options.decomposed ? decomposed.origin : dropout.origin);

  json::array targetModules;
  for (const LinearLayer &layer : modules.layers) {
    if (!targets.contains(moduleOf(layer.weight)))
      continue;
    lora.layers.push_back(layer);
    options.targets.push_back(layer.weight);
    targetModules.emplace_back(moduleOf(layer.weight));
  }

  json::array targetParameters(options.stacks.begin(), options.stacks.end());
  for (const std::string &router : parameters.routers) {
    lora.layers.push_back({router});
    options.targets.push_back(router);
    targetParameters.emplace_back(router);
  }

  // PEFT declares alpha an integer, and some of its readers insist.
  json::value alphaValue = numerator == std::floor(numerator)
                               ? json::value(static_cast<int64_t>(numerator))
                               : json::value(numerator);
  // What an exported model does is not known, and PEFT opens any model without a task.
  json::value taskType;
  if (graph::kVocabularyAttr.isOn(model))
    taskType = isRewardModel(model) ? "SEQ_CLS" : "CAUSAL_LM";
  json::object config{{"peft_type", "LORA"},
                      {"task_type", taskType},
                      {"base_model_name_or_path", baseModel},
                      {"r", options.rank},
                      {"lora_alpha", alphaValue},
                      {"lora_dropout", options.dropout},
                      {"use_rslora", stabilized},
                      {"bias", "none"},
                      {"fan_in_fan_out", !lora.layers.empty() && lora.layers[0].fanInFanOut},
                      {"target_modules", targetModules}};
  if (!parameters.empty())
    config["target_parameters"] = targetParameters;
  if (options.doublesFusedRank)
    for (const char *key : {"rank_pattern", "alpha_pattern"})
      config[key] = adapter[key].value();
  if (json::value tokens = resolveTokens(flags, tokensOfAdapter, model, options); !tokens.is_null())
    config["trainable_token_indices"] = std::move(tokens);
  addSaved(saved, tokensOfAdapter, lora, config);
  if (options.decomposed)
    addMagnitudes(lora, config);
  lora.adapterConfig = json::serialize(config);
  return lora;
}

} // namespace zerocc
