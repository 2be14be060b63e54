// Imports a transformers config.json, by finding its family and refusing what that lacks.

#include "compiler/import/Families.h"
#include "compiler/import/Model.h"
#include "compiler/import/ModelBuilder.h"

using namespace mlir;

namespace zerocc {
namespace {

constexpr const Family *kFamilies[] = {&kGemma2,  &kGemma3,   &kGpt2,  &kLlama,   &kMistral,
                                       &kMixtral, &kOlmo2,    &kOlmoe, &kPhi,     &kPhi3,
                                       &kQwen2,   &kQwen2Moe, &kQwen3, &kQwen3Moe};

constexpr std::string_view kClassifierSuffix = "ForSequenceClassification";

const Family &familyOf(const Field &config) {
  std::vector<std::string_view> types;
  for (const Family *family : kFamilies)
    types.push_back(family->type);
  return *kFamilies[config["model_type"].choice(types)];
}

/// A key that is there keeps its value, even null, which often means something else than absence.
json::object withDefaults(json::object config, const Family &family) {
  constexpr std::string_view kCommon =
      R"({"initializer_range": 0.02, "tie_word_embeddings": false})";
  for (std::string_view text : {family.defaults, kCommon}) {
    json::value defaults = parseJson(text, family.type);
    config.insert(defaults.get_object().begin(), defaults.get_object().end());
  }
  return config;
}

/// The keys with which transformers would build another model, whatever the family.
void refuseUnsupported(const Field &config, bool givesRewards) {
  constexpr std::pair<const char *, const char *> kUnsupported[] = {
      {"add_cross_attention", "cross-attention"},
      {"is_encoder_decoder", "an encoder"},
      {"per_layer_config", "a config for each layer"},
      {"pruned_heads", "pruning heads"},
      {"configuration_files", "a config for each version of transformers"},
      {"transformers_weights", "another name for the weights' file"}};
  for (auto [key, what] : kUnsupported)
    if (config[key].isSet())
      config[key].reject("{} is not supported, so use a model without it", what);
  if (Field causal = config["is_causal"]; causal && !causal.boolean())
    causal.reject("only causal attention is supported");
  for (const Field &architecture : config["architectures"].elements())
    if (std::string name = architecture.string();
        StringRef(name).contains("For") && !name.ends_with("ForCausalLM") &&
        !(givesRewards && name.ends_with(kClassifierSuffix)))
      architecture.reject("only causal language models are supported, and under '--stage' rm "
                          "reward models");
}

/// Makes `config` what AutoModelForSequenceClassification opens as the reward model.
void describeRewardModel(json::object &config, const Field &filled, const Family &family) {
  if (family.className.empty())
    filled["model_type"].reject("transformers has no reward model of this type, so '--stage' rm "
                                "would save a model that nothing opens");

  config["architectures"] = json::array{fmt::format("{}{}", family.className, kClassifierSuffix)};
  config["id2label"] = json::object{{"0", "LABEL_0"}};
  config["label2id"] = json::object{{"LABEL_0", 0}};
  for (const char *key : {"num_labels", "auto_map"})
    config.erase(key);

  // transformers scores the last token that is not padding, and must not pass over the end token.
  const json::value &pad = filled["pad_token_id"].value(), &end = filled["eos_token_id"].value();
  if (pad == end || (end.is_array() && llvm::is_contained(end.get_array(), pad)))
    config["pad_token_id"] = nullptr;
}

/// A model may bring code of its own and still claim a known type, whose arithmetic it then
/// changes. Some bring only a copy of transformers' class, from before their release was supported.
void refuseOwnCode(const Field &config, const Family &family) {
  Field ownClass = config["auto_map"]["AutoModelForCausalLM"];
  if (!ownClass)
    return;

  std::string qualified = ownClass.string();
  StringRef name = StringRef(qualified).rsplit('.').second;
  if (!name.consume_back("ForCausalLM"))
    name.consume_back("LMHeadModel");
  if (!name.equals_insensitive(family.type))
    ownClass.reject("a model's own code is not run, so export it with zerocc-export, or remove "
                    "'auto_map' to train it as a plain {}",
                    family.type);
}

} // namespace

Model importConfig(std::string text, const std::string &file, MLIRContext &context,
                   const BuildOptions &options) {
  json::value document = parseJson(text, file);
  if (!document.is_object())
    fail("{}:1: holds no JSON object; give a model's config.json", file);
  if (options.vocabulary > 0) {
    document.get_object()["vocab_size"] = options.vocabulary;
    text = json::serialize(document);
  }

  const Family &family = familyOf({document, file});
  Field config(withDefaults(document.get_object(), family), file);
  bool givesRewards = options.objective == plan::Objective::Rm;
  refuseUnsupported(config, givesRewards);
  refuseOwnCode(config, family);
  if (givesRewards) {
    describeRewardModel(document.get_object(), config, family);
    text = json::serialize(document);
  }

  std::optional<Prequantized> quantized = readQuantizationConfig(config["quantization_config"]);
  Field limit = config["max_position_embeddings"].orElse(config["n_positions"]);
  int64_t positions = limit.integer(1, INT32_MAX);

  context.loadDialect<graph::GraphDialect>();
  auto build = [=, &family, &context](int64_t rows, int64_t length) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(NameLoc::get(StringAttr::get(&context, file)));
    ModelBuilder builder(*module, config, rows * plan::rowsPerExample(options.objective), length,
                         options);
    family.build(builder);
    return module;
  };
  return {.text = std::move(text),
          .isConfig = true,
          .quantized = std::move(quantized),
          .limits = {.positions = positions, .learntPositions = family.learnsPositions},
          .positionsStatement = limit.statement(),
          .build = build};
}

} // namespace zerocc
