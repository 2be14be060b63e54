#include "compiler/config/Resolve.h"
#include "runtime/formats/HardwareFile.h"
#include "test/compiler/Helpers.h"

namespace zerocc {
namespace {

using plan::DType;
using testing::HasSubstr;
using testing::IsEmpty;
using Settings = std::map<std::string, std::string>;

constexpr int64_t kGiB = int64_t{1} << 30;
const Machine kLaptop{.hostBytes = 16 * kGiB};
const BatchLimits kModel{.positions = 4096};

Options resolve(std::string_view text, const CompileFlags &flags = {},
                const Machine &machine = kLaptop, const BatchLimits &model = kModel) {
  return resolveOptions(flags, {parseJson(text, "ds.json").as_object(), "ds.json"}, model, machine);
}

void expectRefused(std::string_view text, const CompileFlags &flags,
                   const std::vector<std::string> &mentions) {
  expectError([&] { resolve(text, flags); }, mentions);
}

std::string warnings(std::string_view text) {
  testing::internal::CaptureStderr();
  resolve(text);
  return testing::internal::GetCapturedStderr();
}

/// "=" marks a fixed value, and "~" one that yields to its flag.
Settings settingsOf(std::string_view text) {
  Settings settings;
  for (const plan::SettingT &setting : resolve(text).settings)
    settings[setting.name] =
        fmt::format("{}{}", setting.binding == plan::Binding::Fixed ? "=" : "~", setting.value);
  return settings;
}

std::pair<int64_t, int64_t> batch(std::string_view text, CompileFlags flags = {}) {
  flags.worldSize = 2;
  Options options = resolve(text, flags);
  return {options.microBatch, options.accumulation};
}

TEST(Config, DefaultsAreTrainersAtStageThree) {
  Options options = resolveOptions({}, {}, kModel, kLaptop);
  EXPECT_EQ(options.stage, 3);
  EXPECT_EQ(options.target, plan::Target::Cpu);
  EXPECT_EQ(options.worldSize, 1);
  EXPECT_EQ(options.microBatch, 8);
  EXPECT_EQ(options.rowLength, 2048);
  EXPECT_EQ(options.type, DType::F32);
  EXPECT_FALSE(options.decayAll);
  EXPECT_THAT(options.settings, IsEmpty());
  EXPECT_EQ(resolve("{}", {}, kLaptop, {.positions = 1024}).rowLength, 1024);
}

TEST(Config, Stage) {
  EXPECT_EQ(resolve("{}").stage, 0);
  EXPECT_EQ(resolve(R"({"zero_optimization": true})").stage, 1);
  EXPECT_EQ(resolve(R"({"zero_optimization": {"stage": "auto"}})").stage, std::nullopt);
  expectRefused(R"({"zero_optimization": {"stage": 4}})", {},
                {"ds.json: 'zero_optimization.stage' is 4", "0 to 3"});
  expectRefused(R"({"zero_optimization": [3]})", {}, {"'zero_optimization' is [3]", "object"});
}

TEST(Config, TwoBatchSizesFixTheThird) {
  using Pair = std::pair<int64_t, int64_t>;
  EXPECT_EQ(batch(R"({"train_batch_size": 24})"), Pair(12, 1));
  EXPECT_EQ(batch(R"({"train_batch_size": 24, "gradient_accumulation_steps": "4"})"), Pair(3, 4));
  EXPECT_EQ(batch(R"({"train_batch_size": 24})", {.microBatch = 2}), Pair(2, 6));
  EXPECT_EQ(batch(R"({"train_batch_size": "auto"})", {.accumulation = 5}), Pair(8, 5));
  expectRefused(R"({"train_batch_size": 7})", {.worldSize = 2}, {"'train_batch_size' is 7"});
  expectRefused(R"({"train_batch_size": 2})", {.microBatch = 4}, {"'train_batch_size' is 2"});
  expectRefused(R"({"train_micro_batch_size_per_gpu": 4})", {.microBatch = 2},
                {"'train_micro_batch_size_per_gpu' is 4", "'--per_device_train_batch_size' is 2"});
  expectRefused("{}", {.accumulation = 0}, {"'--gradient_accumulation_steps' is 0"});
  expectRefused("{}", {.rowLength = 1 << 20, .microBatch = 1 << 20}, {"limit", "'--cutoff_len'"});
}

TEST(Config, AModelWithFixedShapesSetsTheMicroBatch) {
  BatchLimits fixed{.positions = 16, .rows = 3, .length = 16, .origin = "model.mlir"};
  Options options = resolve(R"({"train_batch_size": 12})", {}, kLaptop, fixed);
  EXPECT_EQ(options.microBatch, 3);
  EXPECT_EQ(options.accumulation, 4);
  EXPECT_EQ(options.rowLength, 16);
  expectError([&] { resolve("{}", {.rowLength = 8}, kLaptop, fixed); },
              {"'--cutoff_len' is 8", "model.mlir: the row length is 16"});
}

TEST(Config, Precision) {
  Options options = resolve(R"({"bf16": {"enabled": "auto"}})", {.bf16 = true});
  EXPECT_EQ(options.type, DType::BF16);
  EXPECT_EQ(options.wireType, DType::BF16);
  EXPECT_EQ(options.accumulationType, DType::F32);
  options = resolve(R"({"bfloat16": {"enabled": "true"}, "communication_data_type": "fp32",
                        "data_types": {"grad_accum_dtype": "bf16"}})");
  EXPECT_EQ(options.type, DType::BF16);
  EXPECT_EQ(options.wireType, DType::F32);
  EXPECT_EQ(options.accumulationType, DType::BF16);
  expectRefused(R"({"fp16": {"enabled": true}})", {.bf16 = true}, {"'fp16.enabled'", "'--bf16'"});
  expectRefused(R"({"bf16": {"enabled": false}})", {.bf16 = true},
                {"'bf16.enabled' is false", "'--bf16' is true"});
  expectRefused(R"({"communication_data_type": "fp8"})", {}, {"'communication_data_type'", "fp32"});
  const char *stated = R"({"data_types": {"param_dtype": "bf16"}})";
  EXPECT_EQ(resolve(stated, {.bf16 = true}).type, DType::BF16);
  expectRefused(stated, {}, {"'data_types.param_dtype' is \"bf16\"", "training is in f32"});
}

TEST(Config, TheScalerCountsOnlyUnderFp16) {
  EXPECT_EQ(settingsOf(R"({"fp16": {"enabled": true, "hysteresis": 1, "loss_scale": "auto",
                                    "consecutive_hysteresis": true}})"),
            (Settings{{"hysteresis", "=1"}, {"consecutive_hysteresis", "=1"}}));
  EXPECT_THAT(settingsOf(R"({"fp16": {"enabled": "auto", "hysteresis": 1}})"), IsEmpty());
}

TEST(Config, SizeBounds) {
  SizeBounds bounds = resolve(R"({"zero_optimization": {
    "reduce_bucket_size": 5e8, "max_live_parameters": 0, "stage3_max_reuse_distance": 7,
    "stage3_prefetch_bucket_size": "auto", "model_persistence_threshold": 9223372036854775807}})")
                          .bounds;
  EXPECT_EQ(bounds.reduceBucket, 500'000'000);
  EXPECT_EQ(bounds.maxLive, 0);
  EXPECT_EQ(bounds.maxReuseDistance, 7);
  EXPECT_EQ(bounds.prefetch, std::nullopt);
  EXPECT_GT(bounds.modelPersistence, int64_t{1} << 50);
  expectRefused(R"({"zero_optimization": {"max_live_parameters": 1.5}})", {},
                {"'zero_optimization.max_live_parameters' is 1.5", "whole number"});
  expectRefused(
      R"({"zero_optimization": {"max_live_parameters": 1, "stage3_max_live_parameters": 1}})", {},
      {"another name"});
}

TEST(Config, AbsentParametersTakeDeepSpeedsDefaultsAndAutoTakesTheFlag) {
  EXPECT_EQ(settingsOf(R"({"gradient_clipping": 0.5, "optimizer": {"type": "adamw",
                           "params": {"lr": "auto", "betas": [0.8, 0.9]}}})"),
            (Settings{{"max_grad_norm", "=0.5"},
                      {"adam_beta1", "=0.8"},
                      {"adam_beta2", "=0.9"},
                      {"adam_epsilon", "~1e-08"},
                      {"weight_decay", "~0"}}));
  EXPECT_EQ(
      settingsOf(R"({"optimizer": {"type": "Adagrad"}})"),
      (Settings{{"learning_rate", "~0.01"}, {"adam_epsilon", "~1e-10"}, {"weight_decay", "~0"}}));
  EXPECT_EQ(settingsOf(R"({"optimizer": {"type": "Adam", "params": {"torch_adam": true}}})")
                .at("weight_decay"),
            "~0.01");
}

TEST(Config, AdamIsDecoupledUnlessTheConfigSaysNot) {
  auto optimizer = [](const char *type, const char *parameters) {
    Options options = resolve(
        fmt::format(R"({{"optimizer": {{"type": "{}", "params": {}}}}})", type, parameters));
    EXPECT_TRUE(options.decayAll);
    return options.optimizer;
  };
  EXPECT_EQ(optimizer("Adam", "{}"), Optimizer::AdamW);
  EXPECT_EQ(optimizer("Adam", R"({"adam_w_mode": false})"), Optimizer::Adam);
  EXPECT_EQ(optimizer("AdamW", R"({"adam_w_mode": false})"), Optimizer::AdamW);
  EXPECT_EQ(optimizer("Lion", "{}"), Optimizer::Lion);
  EXPECT_EQ(optimizer("SGD", R"({"nesterov": true})"), Optimizer::Sgd);
  EXPECT_EQ(optimizer("Adagrad", "{}"), Optimizer::Adagrad);
  EXPECT_EQ(optimizer("Muon", "{}"), Optimizer::Muon);
}

TEST(Config, MuonsGroupsHaveTheirOwnRatesOnlyWithoutLr) {
  Settings alone = settingsOf(R"({"optimizer": {"type": "Muon", "params": {"adam_lr": 0.001}},
                                  "scheduler": {"type": "WarmupLR"}})");
  EXPECT_EQ(alone.at("muon_lr"), "~0.02");
  EXPECT_EQ(alone.at("adam_lr"), "=0.001");
  EXPECT_EQ(alone.at("adam_beta2"), "~0.95");
  EXPECT_EQ(alone.at("warmup_max_lr"), "~0.02");
  Settings shared = settingsOf(
      R"({"optimizer": {"type": "Muon", "params": {"lr": "auto", "momentum": "auto"}}})");
  EXPECT_EQ(shared.count("muon_lr") + shared.count("adam_lr") + shared.count("learning_rate"), 0);
  EXPECT_EQ(shared.at("momentum"), "~0.95");
  Settings both =
      settingsOf(R"({"optimizer": {"type": "Muon", "params": {"muon_lr": 0.5, "adam_lr": 0.1}}})");
  EXPECT_EQ(both.at("learning_rate"), "=0.5");
}

TEST(Config, Schedulers) {
  std::string decay = R"({"scheduler": {"type": "WarmupDecayLR", "params": {
    "warmup_type": "linear", "total_num_steps": "auto", "warmup_num_steps": 5}}})";
  EXPECT_EQ(resolve(decay).scheduler, plan::Scheduler::WarmupDecayLR);
  EXPECT_EQ(settingsOf(decay), (Settings{{"warmup_log", "=0"},
                                         {"warmup_steps", "=5"},
                                         {"warmup_min_lr", "~0"},
                                         {"warmup_max_lr", "~0.001"}}));
  EXPECT_EQ(settingsOf(R"({"scheduler": {"type": "WarmupCosineLR"}})"),
            (Settings{{"warmup_log", "~1"},
                      {"warmup_steps", "~1000"},
                      {"warmup_min_ratio", "~0"},
                      {"cos_min_ratio", "~0.0001"}}));
  expectRefused(R"({"scheduler": {"type": "WarmupLR", "params": {"cos_min_ratio": 0}}})", {},
                {"'scheduler.params.cos_min_ratio' is not a known key"});
}

TEST(Config, UnknownKeysAreErrorsWhereDeepSpeedRefusesThem) {
  expectRefused(R"({"zero_optimization": {"stage3_prefech_bucket_size": 1}})", {},
                {"stage3_prefech_bucket_size", "'stage3_prefetch_bucket_size'"});
  EXPECT_THAT(warnings(R"({"gradient_cliping": 1})"),
              AllOf(HasSubstr("'gradient_cliping'"), HasSubstr("'gradient_clipping'")));
  EXPECT_THAT(warnings(R"({"optimizer": {"type": "Muon", "params": {"ns_steps": 3}}})"),
              HasSubstr("'optimizer.params.ns_steps'"));
  EXPECT_THAT(warnings(R"({"offload_optimizer": {"device": "cpu"}})"),
              HasSubstr("move it into 'zero_optimization'"));
  EXPECT_THAT(warnings(R"({"wandb": {"enabled": true}})"), HasSubstr("'wandb' has no effect"));
  EXPECT_THAT(warnings(R"({"dataloader_drop_last": true})"), HasSubstr("--dataloader_drop_last"));
}

TEST(Config, IsAFileWithinLimitsOrTheTextItself) {
  Scratch scratch;
  auto stageIn = [&](const std::string &text) {
    return DeepSpeedConfig::load(scratch.write("ds.json", text))["zero_optimization.stage"].value();
  };
  std::string text = R"({"zero_optimization": {"stage": 2, /* why */ }, } // the end)";
  EXPECT_EQ(stageIn("\xEF\xBB\xBF" + text), 2);
  EXPECT_EQ(stageIn("# 5\" wide\n"
                    R"({"_a": "\"#", /* # */ "zero_optimization": {"stage": 1}} # the end)"),
            1);
  EXPECT_EQ(DeepSpeedConfig::load(text)["zero_optimization.stage"].value(), 2);
  expectError([&] { stageIn(text + std::string(1 << 20, ' ')); }, {"ds.json", "limit of 1 MiB"});
  expectError([&] { stageIn(std::string(100, '[')); }, {"ds.json:1", "64 levels"});
}

TEST(Config, WhatChangesNothingIsAcceptedInSilence) {
  EXPECT_EQ(warnings(R"({"_comment": "x", "compile": {"deepcompile": true}, // as people write it
    "wall_clock_breakdown": false, "tensor_parallel": {"autotp_size": 0},
    "zero_optimization": {"overlap_comm": true, "zero_hpz_partition_size": 1, "cpu_offload": false,
      "stage3_gather_fp16_weights_on_model_save": true, "offload_param": {"device": "none"},}})"),
            "");
}

std::string zero(std::string_view keys, std::string_view stage = "3") {
  return fmt::format(R"({{"zero_optimization": {{"stage": {}, {}}}}})", stage, keys);
}

Extensions extensionsOf(std::string_view keys) {
  return resolve(zero(keys), {.worldSize = 8}).extensions;
}

TEST(Config, GroupsDivideTheWorldAndEachOther) {
  Extensions both = extensionsOf(R"("zero_hpz_partition_size": 2, "mics_shard_size": 4)");
  EXPECT_EQ(both.secondaryGroup, 2);
  EXPECT_EQ(both.shardGroup, 4);
  Extensions neither = extensionsOf(R"("zero_hpz_partition_size": "auto", "mics_shard_size": -1)");
  EXPECT_FALSE(neither.secondaryGroup || neither.shardGroup);
  EXPECT_EQ(extensionsOf(R"("zero_hpz_partition_size": 1)").secondaryGroup, 1);
  for (std::string key : {"zero_hpz_partition_size", "mics_shard_size"})
    expectRefused(zero(fmt::format(R"("{}": 3)", key)), {.worldSize = 8},
                  {key + "' is 3", "world size of 8"});
  expectRefused(zero(R"("zero_hpz_partition_size": 4, "mics_shard_size": 2)"), {.worldSize = 8},
                {"zero_hpz_partition_size' is 4", "mics_shard_size', which is 2"});
}

TEST(Config, Quantisation) {
  EXPECT_TRUE(extensionsOf(R"("zero_quantized_weights": true)").quantizedWeights);
  EXPECT_TRUE(extensionsOf(R"("zero_quantized_nontrainable_weights": true)").quantizedFrozen);
  Extensions loco =
      extensionsOf(R"("zero_quantized_gradients": true, "zero_quantized_weights": false,
                                    "zeropp_loco_param": {"err_beta": 0.5, "reset_T": 64})");
  EXPECT_TRUE(loco.quantizedGradients && !loco.quantizedWeights && !loco.quantizedFrozen);
  ErrorFeedback feedback = loco.feedback.value_or(ErrorFeedback{});
  EXPECT_EQ(feedback.beta, 0.5);
  EXPECT_EQ(feedback.resetPeriod, 64);
  Extensions empty = extensionsOf(R"("zero_quantized_gradients": true, "zeropp_loco_param": {})");
  EXPECT_EQ(empty.feedback.value_or(feedback).beta, 0.8);
  EXPECT_FALSE(extensionsOf(R"("zeropp_loco_param": null)").feedback);
  expectRefused(zero(R"("zeropp_loco_param": {"err_beta": 0.5})"), {},
                {"zeropp_loco_param", "'zero_quantized_gradients'"});

  testing::internal::CaptureStderr();
  CompileFlags reproducible;
  reproducible.options.reproducible = true;
  resolve(zero(R"("zero_quantized_weights": true)"), reproducible);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("depend on the layout"));
}

TEST(Config, Offload) {
  Extensions mixed = extensionsOf(R"("offload_optimizer": {"device": "auto"},
                                     "offload_param": {"device": "nvme", "nvme_path": "/fast"})");
  EXPECT_EQ(mixed.optimizer, Offload::Auto);
  EXPECT_EQ(mixed.parameters, Offload::Disk);
  EXPECT_EQ(mixed.diskPath, "/fast");
  EXPECT_EQ(extensionsOf(R"("offload_param": {"device": "cpu", "nvme_path": "/a"})").diskPath, "");
  EXPECT_EQ(extensionsOf(R"("cpu_offload_param": true)").parameters, Offload::Host);
  EXPECT_EQ(resolve(zero(R"("cpu_offload": true)", "1")).extensions.optimizer, Offload::Host);
  EXPECT_THAT(warnings(zero(R"("offload_optimizer": {"device": "cpu", "ratio": 0.3})")),
              HasSubstr("ratio' is 0.3"));
  EXPECT_EQ(resolve("{}", {.worldSize = 4}).hostMemoryLimit, 4 * kGiB - kCpuReserveBytes);

  auto twoPaths = [](std::string_view second) {
    return zero(fmt::format(R"("offload_optimizer": {{"device": "nvme", "nvme_path": "/a"}},
                               "offload_param": {{"device": "nvme", "nvme_path": "{}"}})",
                            second));
  };
  EXPECT_EQ(resolve(twoPaths("/a/")).extensions.diskPath, "/a");
  expectRefused(twoPaths("/b"), {}, {R"(offload_param.nvme_path' is "/b")", R"("/a")"});
  expectRefused(zero(R"("offload_param": {"device": "nvme"})"), {}, {"'nvme_path' is missing"});
  expectRefused(zero(R"("offload_param": {"device": "gpu"})"), {}, {"none, cpu, nvme, auto"});
  expectRefused(zero(R"("cpu_offload": true, "offload_optimizer": {"device": "none"})"), {},
                {"cpu_offload'", "disagree"});
}

TEST(Config, AnOptionNeedsItsStageAndFixesAnAutomaticOne) {
  for (auto [key, value, lacking] : {std::tuple("zero_hpz_partition_size", "2", "2"),
                                     {"mics_shard_size", "2", "2"},
                                     {"zero_quantized_weights", "true", "2"},
                                     {"zero_quantized_nontrainable_weights", "true", "1"},
                                     {"zero_quantized_gradients", "true", "2"},
                                     {"offload_optimizer", R"({"device": "cpu"})", "0"}}) {
    std::string setting = fmt::format(R"("{}": {})", key, value);
    expectRefused(zero(setting, lacking), {.worldSize = 2}, {key, "'zero_optimization.stage'"});
    EXPECT_EQ(resolve(zero(setting, R"("auto")"), {.worldSize = 2}).stage, 3) << key;
  }
  EXPECT_FALSE(resolve(zero(R"("zero_hpz_partition_size": 1)", R"("auto")")).stage);
}

TEST(Config, ParametersAreOffloadedOnlyAtStageThree) {
  for (std::string key :
       {R"("offload_param": {"device": "cpu"})", R"("offload_param": {"device": "nvme"})",
        R"("cpu_offload_param": true)"}) {
    for (const char *stage : {"0", "1", "2"}) {
      EXPECT_THAT(warnings(zero(key, stage)), HasSubstr("offload_param' has no effect"));
      Options options = resolve(zero(key, stage));
      EXPECT_EQ(options.stage, stage[0] - '0');
      EXPECT_EQ(options.extensions.parameters, Offload::None);
    }
  }
  EXPECT_EQ(resolve(zero(R"("offload_param": {"device": "cpu"})", R"("auto")")).stage, 3);
}

TEST(Config, AFolderIsTheOneThatWasWritten) {
  auto diskPath = [](std::string_view path) {
    return extensionsOf(
               fmt::format(R"("offload_param": {{"device": "nvme", "nvme_path": "{}"}})", path))
        .diskPath;
  };
  setenv("HOME", "/home/ada", 1);
  EXPECT_EQ(diskPath("~/swap"), "/home/ada/swap");
  EXPECT_EQ(diskPath("2024"), "2024");
  EXPECT_EQ(
      resolve(R"({"tensorboard": {"enabled": "true", "output_path": "~", "job_name": "1.10"}})")
          .tensorBoardFolder,
      "/home/ada/1.10");
}

TEST(Config, EverythingUnsupportedIsNamedAtOnce) {
  expectRefused(R"({"tensor_parallel": {"autotp_size": 2},
    "bf16": {"bf16_master_weights_and_grads": true},
    "optimizer": {"type": "Adam", "params": {"max_grad_norm": 1, "bias_correction": false}},
    "zero_optimization": {"zenflow": {"topk_ratio": 0.1}}})",
                {},
                {"'tensor_parallel.autotp_size'", "bf16_master_weights_and_grads", "max_grad_norm",
                 "bias_correction", "zenflow"});
  expectRefused(R"({"optimizer": {"type": "Lamb"}})", {}, {"'optimizer.type' is \"Lamb\"", "Muon"});
  expectRefused(R"({"scheduler": {"type": "OneCycle"}})", {}, {"OneCycle", "WarmupLR"});
  expectRefused("{}", {.options = {.normType = 0.5}}, {"'--norm_type'"});
}

} // namespace
} // namespace zerocc
