#include "compiler/import/Lora.h"
#include "compiler/import/Model.h"
#include "compiler/import/RotaryAttention.h"
#include "test/compiler/Helpers.h"

#include "mlir/IR/Verifier.h"

namespace zerocc {
namespace {

using namespace mlir;
using testing::ElementsAre;

class Import : public testing::Test {
protected:
  /// A small model of the type; `keys` starts with a comma and overrides the sizes.
  static std::string config(const char *type, const char *keys = "") {
    return fmt::format(R"({{"model_type": "{}", "vocab_size": 50, "hidden_size": 16,
      "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4,
      "num_key_value_heads": 2, "max_position_embeddings": 32{}}})",
                       type, keys);
  }

  ModuleOp buildText(std::string text, int64_t length = 8) {
    module = importConfig(std::move(text), "config.json", context).build(3, length);
    EXPECT_TRUE(succeeded(verify(*module)));
    return *module;
  }
  ModuleOp build(const char *type, const char *keys = "") { return buildText(config(type, keys)); }

  void expectRefused(const char *type, const char *keys, const std::vector<std::string> &mentions) {
    expectError([&] { build(type, keys); }, mentions);
  }

  graph::ParameterOp parameter(StringRef name) {
    return module->lookupSymbol<graph::ParameterOp>(name);
  }

  template <typename OpTy, typename Function>
  auto each(Function function) {
    std::vector<std::invoke_result_t<Function, OpTy>> values;
    module->walk([&](OpTy op) { values.push_back(function(op)); });
    return values;
  }

  std::vector<int64_t> windows(const char *type, const char *keys) {
    build(type, keys);
    return each<graph::AttentionOp>([](auto op) -> int64_t { return op.getWindow(); });
  }

  static std::vector<std::string> aliases(graph::ParameterOp op) {
    auto names = op.getAliasesAttr().getAsValueRange<StringAttr>();
    return {names.begin(), names.end()};
  }

  Lora lora(LoraFlags flags) {
    flags.finetuningType = "lora";
    return resolveLora(flags, *module, "/base").value();
  }

  std::string adapter(const char *keys) {
    scratch.write("adapter/adapter_config.json",
                  fmt::format(R"({{"peft_type": "LORA", {}}})", keys));
    return scratch.path / "adapter";
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
  Scratch scratch;
};

TEST_F(Import, MasksBySegmentOnlyIfAsked) {
  for (bool segments : {false, true}) {
    module = importConfig(config("llama"), "config.json", context, {segments}).build(3, 8);
    EXPECT_TRUE(succeeded(verify(*module)));
    EXPECT_EQ(each<graph::AttentionOp>([](auto op) { return op.getSegments() != nullptr; }),
              std::vector<bool>(2, segments));
  }
}

TEST_F(Import, DefaultConfigsHaveAsManyParametersAsInTransformers) {
  const std::pair<const char *, int64_t> counts[] = {
      {"gpt2", 124'439'808},  {"llama", 6'738'415'616},  {"mistral", 7'241'732'096},
      {"phi", 1'418'270'720}, {"qwen2", 12'049'846'272}, {"qwen3", 12'049'461'248}};
  for (auto [type, expected] : counts) {
    int64_t count = 0;
    for (auto op :
         buildText(fmt::format(R"({{"model_type": "{}"}})", type)).getOps<graph::ParameterOp>())
      count += op.getType().getNumElements();
    EXPECT_EQ(count, expected) << type;
  }
}

TEST_F(Import, LlamaNamesItsParametersInOrderOfUse) {
  build("llama", R"(, "num_hidden_layers": 1, "head_dim": 6, "mlp_bias": true)");
  EXPECT_THAT(
      each<graph::ParameterOp>([](graph::ParameterOp op) {
        StringRef name = op.getSymName();
        name.consume_front("model.layers.0.");
        return llvm::formatv(
                   "{0} {1:$[x]}{2}{3}", name,
                   llvm::make_range(op.getType().getShape().begin(), op.getType().getShape().end()),
                   op.getUndecayed() ? " undecayed" : "", op.getHiddenMatrix() ? " hidden" : "")
            .str();
      }),
      ElementsAre("model.embed_tokens.weight 50x16", "input_layernorm.weight 16 undecayed",
                  "self_attn.q_proj.weight 24x16 hidden", "self_attn.k_proj.weight 12x16 hidden",
                  "self_attn.v_proj.weight 12x16 hidden", "self_attn.o_proj.weight 16x24 hidden",
                  "post_attention_layernorm.weight 16 undecayed",
                  "mlp.gate_proj.weight 24x16 hidden", "mlp.gate_proj.bias 24 undecayed",
                  "mlp.up_proj.weight 24x16 hidden", "mlp.up_proj.bias 24 undecayed",
                  "mlp.down_proj.weight 16x24 hidden", "mlp.down_proj.bias 16 undecayed",
                  "model.norm.weight 16 undecayed", "lm_head.weight 50x16"));
  EXPECT_THAT(each<graph::AttentionOp>(
                  [](Operation *op) { return cast<NameLoc>(op->getLoc()).getName().str(); }),
              ElementsAre("model.layers.0.self_attn"));
  EXPECT_EQ(each<math::CosOp>([](auto) { return 0; }).size(), 1);
}

TEST_F(Import, ATiedHeadIsTheEmbeddingUnderAnotherName) {
  build("gpt2");
  EXPECT_FALSE(parameter("lm_head.weight"));
  EXPECT_THAT(aliases(parameter("transformer.wte.weight")),
              ElementsAre("lm_head.weight", "wte.weight"));
  build("phi", R"(, "tie_word_embeddings": true, "qk_layernorm": true)");
  EXPECT_TRUE(parameter("lm_head.bias"));
  EXPECT_EQ(parameter("model.layers.1.self_attn.k_layernorm.bias").getType().getNumElements(), 4);
}

TEST_F(Import, Gpt2ScalesAttentionAndItsResidualWeights) {
  auto scales = [&](const char *keys) {
    build("gpt2", keys);
    return each<graph::AttentionOp>([](auto op) { return op.getScale().convertToFloat(); });
  };
  EXPECT_THAT(scales(R"(, "scale_attn_weights": false)"), ElementsAre(1, 1));
  EXPECT_THAT(scales(R"(, "scale_attn_by_inverse_layer_idx": true)"), ElementsAre(0.5, 0.25));
  graph::ParameterOp back = parameter("transformer.h.0.mlp.c_proj.weight");
  EXPECT_DOUBLE_EQ(back.getScale().convertToDouble(), 0.01);
  EXPECT_THAT(back.getType().getShape(), ElementsAre(64, 16));
  expectError([&] { buildText(config("gpt2"), 33); }, {"is 32", "'--cutoff_len'"});
}

TEST_F(Import, EveryDropoutIsThere) {
  auto rates = [&](const char *type, const char *keys) {
    build(type, keys);
    EXPECT_THAT(each<graph::AttentionOp>([](auto op) { return op.getDropout().convertToFloat(); }),
                ElementsAre(0.125, 0.125));
    return each<graph::DropoutOp>([](auto op) { return op.getRate().convertToFloat(); });
  };
  const char *keys =
      R"(, "embd_pdrop": 0.5, "resid_pdrop": 0.25, "attn_pdrop": 0.125, "attention_dropout": 0.125)";
  EXPECT_THAT(rates("gpt2", keys), ElementsAre(0.5, 0.25, 0.25, 0.25, 0.25));
  EXPECT_THAT(rates("phi", keys), ElementsAre(0.5, 0.25, 0.25, 0.25, 0.25));
  EXPECT_THAT(rates("llama", keys), ElementsAre());
}

TEST_F(Import, ThePaddingRowIsFrozenExceptInGpt2) {
  auto frozen = [&](const char *type) {
    build(type, R"(, "pad_token_id": -1)");
    return each<graph::GatherOp>([](auto op) { return op.getFrozenRow(); }).front();
  };
  EXPECT_EQ(frozen("qwen3"), 49);
  EXPECT_EQ(frozen("gpt2"), std::nullopt);
}

TEST_F(Import, SlidingWindows) {
  EXPECT_THAT(windows("mistral", R"(, "sliding_window": 5)"), ElementsAre(5, 5));
  EXPECT_THAT(windows("mistral", R"(, "sliding_window": null)"), ElementsAre(0, 0));
  EXPECT_THAT(windows("llama", R"(, "sliding_window": 5)"), ElementsAre(0, 0));
  EXPECT_THAT(windows("qwen2", R"(, "sliding_window": 5, "max_window_layers": 0)"),
              ElementsAre(0, 0));
  EXPECT_THAT(
      windows("qwen2",
              R"(, "sliding_window": 5, "use_sliding_window": true, "max_window_layers": 1)"),
      ElementsAre(0, 5));
  EXPECT_THAT(windows("qwen3", R"(, "sliding_window": 5, "use_sliding_window": true,
                                  "layer_types": ["sliding_attention", "full_attention"])"),
              ElementsAre(5, 0));
}

TEST(Rotary, FrequenciesAreThoseOfTransformersFromEitherVersionsConfig) {
  auto frequencies = [](const char *text, bool partial = false) {
    return readRope({parseJson(text, ""), ""}, 8, {.partial = partial}).frequencies;
  };
  auto near = [](const std::vector<float> &values) {
    return testing::Pointwise(testing::FloatEq(), values);
  };
  EXPECT_THAT(frequencies("{}"), near({1, 0.1, 0.01, 0.001}));
  EXPECT_THAT(frequencies(R"({"partial_rotary_factor": 0.5})", true), near({1, 0.01}));
  EXPECT_THAT(frequencies(R"({"rope_theta": 16, "rope_scaling": {"type": "linear", "factor": 2}})"),
              near({0.5, 0.25, 0.125, 0.0625}));
  EXPECT_THAT(frequencies(R"({"rope_scaling": null, "rope_parameters": {"rope_type": "llama3",
    "rope_theta": 10000, "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
    "original_max_position_embeddings": 128}})"),
              near({1, 0.042751178, 0.00125, 0.00012500001}));
}

TEST_F(Import, WhatWouldChangeTheMathematicsIsRefusedByName) {
  expectRefused("mamba", "", {"config.json: 'model_type' is \"mamba\"", "gpt2, llama, mistral"});
  expectRefused("llama", R"(, "rope_scaling": {"type": "dynamic"})",
                {"'rope_scaling.type'", "llama3"});
  expectRefused("llama", R"(, "rope_scaling": {"type": "linear"})",
                {"'rope_scaling.factor' is missing"});
  expectRefused("llama", R"(, "partial_rotary_factor": 0.5)", {"'partial_rotary_factor'"});
  expectRefused("llama", R"(, "hidden_act": "mish")", {"'hidden_act'", "silu"});
  expectRefused("llama", R"(, "quantization_config": {"bits": 4})", {"'quantization_config'"});
  expectRefused("llama", R"(, "architectures": ["LlamaForSequenceClassification"])", {"causal"});
  expectRefused("gpt2", R"(, "add_cross_attention": true)", {"'add_cross_attention'"});
  expectRefused("mistral", R"(, "layer_types": ["full_attention", "mamba"])", {"'layer_types[1]'"});
}

TEST_F(Import, WhatTransformersWouldTakeFromOtherFilesIsRefused) {
  expectRefused("llama", R"(, "transformers_weights": "ema.safetensors")",
                {"'transformers_weights'"});
  expectRefused("llama", R"(, "configuration_files": ["config.5.0.json"])",
                {"'configuration_files'"});
  expectRefused("llama", R"(, "auto_map": {"AutoModelForCausalLM": "own.ScaledForCausalLM"})",
                {"'auto_map.AutoModelForCausalLM'", "plain llama"});
  EXPECT_NO_THROW(
      build("phi", R"(, "auto_map": {"AutoModelForCausalLM": "a/b--own.PhiForCausalLM"})"));

  std::string alone = scratch.write("both/config.json", config("llama"));
  scratch.write("both/adapter_config.json", "{}");
  expectError([&] { openModel(scratch.path / "both", context); },
              {alone, "--adapter_name_or_path"});
  EXPECT_EQ(openModel(alone, context).folder, scratch.path / "both");
}

TEST_F(Import, SizesAreRangeChecked) {
  expectRefused("llama", R"(, "hidden_size": 0)", {"'hidden_size' is 0"});
  expectRefused("llama", R"(, "num_hidden_layers": 1e9)", {"'num_hidden_layers'", "4096"});
  expectRefused("llama", R"(, "num_key_value_heads": 3)", {"'num_key_value_heads'", "divide"});
  expectRefused("llama", R"(, "head_dim": 5)", {"'head_dim'", "even"});
  expectRefused("llama", R"(, "pad_token_id": 50)", {"'pad_token_id' is 50"});
  expectRefused("gpt2", R"(, "num_attention_heads": 5)", {"divide"});
  expectRefused("phi", R"(, "resid_pdrop": 1)", {"'resid_pdrop'"});
}

TEST_F(Import, PathsSayWhereTheWeightsAre) {
  std::string text = "\xEF\xBB\xBF" + config("llama"), folder = scratch.path / "model";
  EXPECT_EQ(openModel(scratch.write("model/config.json", text), context).folder, folder);
  EXPECT_EQ(openModel(folder + "/", context).folder, folder);
  EXPECT_EQ(openModel(scratch.write("shape.json", text), context).folder, "");
  expectError([&] { openModel("org/name", context); }, {"org/name", "folder"});
  expectError([&] { openModel(scratch.write("a.onnx", ""), context); }, {"a.onnx", ".pt2"});
  expectError([&] { openModel(adapter("\"r\": 1"), context); }, {"--adapter_name_or_path"});
  expectError([&] { openModel(scratch.write("bad.json", "{\n\n,}"), context); }, {"bad.json:3"});
}

TEST_F(Import, APrintedModelIsAModel) {
  std::string text;
  llvm::raw_string_ostream(text) << build("phi");
  Model model = openModel(scratch.write("model.mlir", text), context);
  EXPECT_EQ(model.limits.rows, 3);
  EXPECT_EQ(model.limits.length, 8);
  EXPECT_EQ(model.folder, scratch.path);
  EXPECT_EQ(llvm::range_size(model.build(3, 8)->getOps<graph::ParameterOp>()),
            llvm::range_size(module->getOps<graph::ParameterOp>()));
}

TEST_F(Import, AnMlirModelsSignatureIsChecked) {
  const std::string good = R"(module attributes {graph.vocabulary = 4} {
    func.func @model(%ids: tensor<2x8xi32> {graph.input = "input_ids"},
                     %targets: tensor<2x8xi32> {graph.input = "targets"})
        -> (tensor<1xf32>, tensor<1xf32>) {
      %one = arith.constant dense<1.0> : tensor<1xf32>
      return %one, %one : tensor<1xf32>, tensor<1xf32>
    }})";
  EXPECT_EQ(importMlir(good, "m.mlir", context).limits.rows, 2);
  auto refuses = [&](const std::string &from, const std::string &to,
                     const std::vector<std::string> &mentions) {
    std::string text = good;
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
      text.replace(at, from.size(), to);
    expectError([&] { importMlir(text, "m.mlir", context); }, mentions);
  };
  refuses("@model", "@main", {"m.mlir:1", "@model"});
  refuses("graph.vocabulary", "graph.words", {"m.mlir:1", "unknown attribute"});
  refuses("graph.vocabulary = 4", "graph.vocabulary = 4, sched.row_length = 2",
          {"m.mlir:1", "'sched.row_length' is for the compiler"});
  refuses("graph.vocabulary = 4", "", {"m.mlir:1", "graph.vocabulary"});
  refuses("\"targets\"", "\"labels\"", {"m.mlir:3", "'graph.input'"});
  refuses("\"targets\"", "\"positions\"", {"must take"});
  refuses("\"targets\"", "\"input_ids\"", {"twice"});
  refuses("%targets: tensor<2x8", "%targets: tensor<2x7", {"m.mlir:3", "2 x 8"});
  refuses("2x8xi32", "?x8xi32", {"fixed shape"});
  refuses("1xf32", "2xf32", {"a sum and a count"});
  refuses("arith.constant", "arith.nothing", {"m.mlir:5"});
  refuses("= 4", "= " + std::string(100'000, '['), {"m.mlir:1", "nested"});
  refuses("= 4", "= affine_map<() -> (" + std::string(100'000, '-') + "1)>",
          {"m.mlir:1", "affine"});
  refuses("1xf32", "4294967296x4294967296xf32", {"m.mlir:5", "2^40 elements"});
  refuses("return", R"(%logits = arith.constant dense<0.0> : tensor<16x3xf32>
                       %labels = graph.reshape %targets : (tensor<2x8xi32>) -> tensor<16xi32>
                       %loss:2 = graph.cross_entropy %logits, %labels : tensor<16x3xf32>, tensor<16xi32>
                       return)",
          {"m.mlir:8", "3 logits", "4 labels"});
  refuses("return", R"(%x = arith.constant dense<0.0> : tensor<1025x1xf32>
                       %labels = arith.constant dense<0> : tensor<1025xi32>
                       %loss = graph.linear_cross_entropy %x, %x, %labels chunk 1
                           : tensor<1025x1xf32>, tensor<1025x1xf32>, tensor<1025xi32>
                       return)",
          {"m.mlir:8", "1024 chunks"});

  std::string deep = "#a0 = 1\n", wide = deep, many;
  for (int level = 1; level <= 300; ++level) {
    deep += fmt::format("#a{} = [#a{}]\n", level, level - 1);
    wide += fmt::format("#a{0} = [#a{1}, #a{1}]\n", level, level - 1);
  }
  refuses("module", deep + "module", {"m.mlir:258", "nested"});
  refuses("module", wide + "module", {"m.mlir:2", "64 MiB"});
  for (int op = 0; op < 200'000; ++op)
    many += "return\n";
  refuses("return", many + "return", {"200000 ops"});
}

TEST_F(Import, LoraDefaultsToEveryLinearLayerButTheHead) {
  build("phi");
  EXPECT_FALSE(resolveLora({}, *module, ""));
  LoraOptions options = lora({.rank = 4}).options;
  EXPECT_EQ(options.targets.size(), 2 * 6);
  EXPECT_EQ(options.targets.front(), "model.layers.0.self_attn.q_proj.weight");
  EXPECT_EQ(options.scale, 2);
  EXPECT_THAT(lora({.targets = "1.mlp.fc2, layers.0.mlp.fc1"}).options.targets,
              ElementsAre("model.layers.0.mlp.fc1.weight", "model.layers.1.mlp.fc2.weight"));
  expectError([&] { lora({.targets = "proj"}); }, {"'proj'", "dense, fc1, fc2"});
  expectError([&] { lora({.targets = "lm_head"}); }, {"lm_head", "other than the head"});
  expectError([&] { lora({.targets = "embed_tokens"}); }, {"model.embed_tokens"});
  expectError([&] { lora({.rank = 0}); }, {"'--lora_rank' is 0"});
  expectError([&] { resolveLora({.rank = 4}, *module, ""); }, {"'--finetuning_type'"});
}

TEST_F(Import, TheWrittenAdapterConfigContinuesTheSameAdapter) {
  build("gpt2");
  Lora first = lora({.targets = "c_attn", .rank = 4, .alpha = 6, .dropout = 0.25});
  json::object written = parseJson(first.adapterConfig, "").as_object();
  EXPECT_EQ(written["fan_in_fan_out"], true);
  EXPECT_EQ(written["base_model_name_or_path"], "/base");
  scratch.write("adapter_config.json", first.adapterConfig);
  Lora second = lora({.adapter = scratch.path});
  EXPECT_EQ(second.adapterConfig, first.adapterConfig);
  EXPECT_EQ(second.options.scale, 1.5);
  EXPECT_EQ(second.options.dropout, 0.25);
  EXPECT_EQ(second.adapterPath, scratch.path);
}

TEST_F(Import, PeftAdapters) {
  build("llama");
  std::string folder = adapter(R"("r": 4, "lora_alpha": 6, "use_rslora": true, "bias": "none",
    "rank_pattern": {}, "target_modules": ".*\\.\\d+\\.self_attn\\.(q|v)_proj")");
  EXPECT_EQ(lora({.adapter = folder}).options.scale, 3);
  EXPECT_EQ(lora({.targets = "v_proj,q_proj", .adapter = folder}).options.targets.size(), 4);
  expectError([&] { lora({.adapter = folder, .rank = 8}); }, {"'r' is 4", "'--lora_rank' is 8"});
  expectError([&] { lora({.targets = "all", .adapter = folder}); },
              {"'target_modules'", "'--lora_target'"});
  auto refuses = [&](const char *keys, const char *mention) {
    expectError([&] { lora({.adapter = adapter(keys)}); }, {"adapter_config.json", mention});
  };
  refuses(R"("lora_bias": true)", "'lora_bias'");
  refuses(R"("bias": "all")", "'bias'");
  refuses(R"("layers_to_transform": 0)", "'layers_to_transform'");
  refuses(R"("init_lora_weights": "pissa")", "'init_lora_weights'");
  refuses(R"("target_modules": ["c_attn"])", "names no layer");
  refuses(R"("target_modules": "(")", "no regular expression");
}

} // namespace
} // namespace zerocc
