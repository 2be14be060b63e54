#include "test/runtime/Support.h"

#include "runtime/base/Paths.h"
#include "runtime/flags/Hyperparameters.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <pwd.h>

namespace zerocc::test {
namespace {

using namespace runtime;
using kernels::ScheduleKind;
using plan::Binding;
using Words = std::vector<const char *>;

RunFlags parse(Words words) {
  words.insert(words.begin(), "train");
  return *parseRunFlags(static_cast<int>(words.size()), words.data());
}

TEST(Flags, DashesAndBooleansFollowTheConventions) {
  RunFlags flags = parse({"--max-steps=7", "--output_dir", "my-out", "--shuffle", "FALSE",
                          "--train-from_scratch", "--learning-rate", "1e-3"});
  EXPECT_EQ(flags.maxSteps, 7);
  EXPECT_EQ(flags.outputDir, "my-out");
  EXPECT_FALSE(flags.shuffle);
  EXPECT_TRUE(flags.trainFromScratch);
  EXPECT_EQ(flags.learningRate, 1e-3);
  EXPECT_EQ(flags.weightDecay, std::nullopt);
  EXPECT_TRUE(parse({"--shuffle=false", "--shuffle", "True"}).shuffle);
  EXPECT_EQ(parse({"--data", "false"}).data, "false");
}

TEST(Flags, BadOnesAreNamed) {
  for (const Words &words : std::vector<Words>{{"--learning_rat", "1"},
                                               {"--max_steps", "many"},
                                               {"--threads", "0"},
                                               {"--timeout", "nan"},
                                               {"--save_steps", "-5"},
                                               {"--save_strategy", "often"}})
    EXPECT_THAT([&] { parse(words); }, failsWith(words[0]));
  EXPECT_THAT([] { parse({"--shuffle=maybe"}); }, failsWith("--shuffle"));
}

TEST(Flags, NoNumberOrPathMayBeEmpty) {
  for (std::string flag :
       {"--learning_rate", "--seed", "--save_total_limit", "--max_steps", "--threads", "--val_size",
        "--max_samples", "--save_steps", "--model_name_or_path", "--export_checkpoint",
        "--resume_from_checkpoint", "--eval_data", "--eval_dataset", "--output_dir", "--template",
        "--profile"}) {
    std::string attached = flag + "=";
    EXPECT_THAT([&] { parse({flag.c_str(), ""}); }, failsWith(flag.c_str()));
    EXPECT_THAT([&] { parse({attached.c_str(), "--shuffle"}); }, failsWith(flag.c_str()));
  }
  RunFlags flags = parse({"--report_to=", "--train_from_scratch"});
  EXPECT_TRUE(flags.reports.services.empty() && flags.trainFromScratch);
}

TEST(Flags, APathMayStartAtAHomeFolder) {
  std::string home = expandHome("~");
  EXPECT_TRUE(home.starts_with('/'));
  RunFlags flags =
      parse({"--output_dir=~/out", "--data", "~root/a.txt", "--eval_data", "a/~/b", "--profile",
             "~no-such-user.json", "--default_system", "~/ is home", "--dataset_dir", "~"});
  EXPECT_EQ(flags.outputDir, home + "/out");
  EXPECT_EQ(flags.dataFlags.datasetDir, home);
  EXPECT_EQ(flags.data, getpwnam("root")->pw_dir + std::string("/a.txt"));
  EXPECT_EQ(flags.evalData, "a/~/b");
  EXPECT_EQ(flags.profile, "~no-such-user.json");
  EXPECT_EQ(flags.dataFlags.defaultSystem, "~/ is home");
}

TEST(Flags, ADriverCanPassOnOnlyTheRunFlags) {
  CLI::App app;
  RunFlags flags;
  bool bf16 = false;
  app.add_flag("--bf16", bf16);
  addRunFlags(app, flags);
  Words words{"zerocc",    "--bf16", "true",       "--data", "a b.txt",
              "--shuffle", "False",  "--scramble", "3",      "--train_from_scratch"};
  ASSERT_TRUE(parseFlags(app, static_cast<int>(words.size()), words.data()));
  std::vector<std::string> given = givenRunFlags(app);
  words.clear();
  for (const std::string &word : given)
    words.push_back(word.c_str());
  RunFlags passed = parse(words);
  EXPECT_EQ(given.size(), 4);
  EXPECT_EQ(passed.data, "a b.txt");
  EXPECT_EQ(passed.scramble, 3);
  EXPECT_TRUE(bf16 && !passed.shuffle && passed.trainFromScratch);
}

class Resolve : public testing::Test {
protected:
  void set(const std::string &name, double value, Binding binding = Binding::Fixed) {
    builder.spec.training->settings.emplace_back(
        new plan::SettingT{{}, name, "key." + name, value, binding});
  }
  ResolvedTraining resolve(Words words) {
    return resolveTraining(*builder.finish().training(), parse(std::move(words)), 30);
  }
  kernels::Hyperparameters with(Words words) { return resolve(std::move(words)).hyperparameters; }

  PlanBuilder builder;
};

TEST_F(Resolve, DefaultsAreTrainers) {
  kernels::Hyperparameters h = with({});
  EXPECT_THAT((std::vector{h.learningRate, h.muonLearningRate, h.beta1, h.beta2, h.epsilon,
                           h.weightDecay, h.maxGradNorm}),
              testing::ElementsAre(5e-5, 5e-5, 0.9, 0.999, 1e-8, 0, 1));
  EXPECT_EQ(h.schedule.kind, ScheduleKind::Linear);
  EXPECT_EQ(h.schedule.totalSteps, 30);
  EXPECT_EQ(h.schedule.warmupSteps, 0);
  EXPECT_EQ(with({"--warmup_steps", "0.11"}).schedule.warmupSteps, 4);
}

TEST_F(Resolve, AFixedSettingConflictsAndADefaultYields) {
  set("max_grad_norm", 3);
  set("weight_decay", 0.01, Binding::Default);
  EXPECT_EQ(with({}).maxGradNorm, 3);
  EXPECT_EQ(with({}).weightDecay, 0.01);
  EXPECT_EQ(with({"--max_grad_norm", "3", "--weight_decay", "0.2"}).weightDecay, 0.2);
  EXPECT_THAT([&] { with({"--max_grad_norm", "1"}); },
              failsWith("'key.max_grad_norm'", "--max_grad_norm"));
}

TEST_F(Resolve, EachOfMuonsGroupsMayHaveItsOwnRate) {
  set("adam_lr", 3e-4);
  kernels::Hyperparameters h = with({"--learning_rate", "0.1"});
  EXPECT_EQ(h.learningRate, 3e-4);
  EXPECT_EQ(h.muonLearningRate, 0.1);
  set("muon_lr", 0.02, Binding::Default);
  EXPECT_EQ(with({}).muonLearningRate, 0.02);
  EXPECT_EQ(with({"--learning_rate", "0.1"}).muonLearningRate, 0.1);
}

TEST_F(Resolve, ValuesOutOfRangeAreNamed) {
  for (const Words &words : std::vector<Words>{{"--learning_rate", "-1"},
                                               {"--adam_beta2", "1"},
                                               {"--weight_decay", "nan"},
                                               {"--warmup_steps", "inf"},
                                               {"--lr_scheduler_type", "polynomial"},
                                               {"--lr_scheduler_kwargs", R"({"num_cycles": 1})"}})
    EXPECT_THAT([&] { with(words); }, failsWith(words[0]));
  set("momentum", 2);
  EXPECT_THAT([&] { with({}); }, failsWith("'key.momentum'"));
}

TEST_F(Resolve, SchedulesTakeTheirArguments) {
  auto schedule = [&](const char *type, const char *arguments) {
    return with({"--learning_rate=0.5", "--warmup_steps=4", "--lr_scheduler_type", type,
                 "--lr_scheduler_kwargs", arguments})
        .schedule;
  };
  EXPECT_EQ(schedule("cosine", R"({"num_cycles": 2})").cycles, 2);
  EXPECT_EQ(schedule("cosine_with_min_lr", R"({"min_lr": 0.125})").minRatio, 0.25);
  EXPECT_THAT([&] { schedule("cosine_with_min_lr", "{}"); }, failsWith("'min_lr_rate'"));
  kernels::Schedule stable =
      schedule("warmup_stable_decay", R"({"num_decay_steps": 6, "decay_type": "1-sqrt"})");
  EXPECT_EQ(stable.stableSteps, 20);
  EXPECT_EQ(stable.decayShape, kernels::DecayShape::OneMinusSqrt);
  EXPECT_THAT([&] { schedule("warmup_stable_decay", R"({"num_decay_steps": 27})"); },
              failsWith("longer than the run's 30"));
}

TEST_F(Resolve, ADeepSpeedSchedulerReplacesTrainers) {
  builder.spec.training->scheduler = plan::Scheduler::WarmupDecayLR;
  set("total_steps", 500);
  kernels::Schedule schedule = with({"--learning_rate=0.5"}).schedule;
  EXPECT_EQ(schedule.kind, ScheduleKind::WarmupDecayLR);
  EXPECT_EQ(schedule.warmupSteps, 2);
  EXPECT_EQ(schedule.totalSteps, 500);
  EXPECT_EQ(schedule.warmupMaxLr, 0.5);
  EXPECT_TRUE(schedule.logWarmup);
  set("warmup_max_lr", 0.25);
  EXPECT_THAT([&] { with({"--learning_rate=0.5"}); }, failsWith("'key.warmup_max_lr'"));
}

TEST_F(Resolve, OnlyFloat16ScalesTheLoss) {
  set("initial_scale_power", 10);
  EXPECT_EQ(resolve({}).firstState.lossScale, 1);
  EXPECT_FALSE(with({}).lossScaling.dynamic);
  builder.spec.training->type = plan::DType::F16;
  EXPECT_EQ(resolve({}).firstState.lossScale, 1024);
  EXPECT_EQ(resolve({}).firstState.hysteresis, 2);
  EXPECT_TRUE(with({}).lossScaling.dynamic);
  set("loss_scale", 128);
  EXPECT_EQ(resolve({}).firstState.lossScale, 128);
  EXPECT_FALSE(with({}).lossScaling.dynamic);
}

} // namespace
} // namespace zerocc::test
