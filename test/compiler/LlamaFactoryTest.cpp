#include "compiler/config/ForeignFlags.h"
#include "runtime/base/Paths.h"
#include "test/compiler/Helpers.h"
#include "tools/driver/CommandLine.h"

#include <sstream>

namespace zerocc {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

class LlamaFactory : public testing::Test {
protected:
  static std::optional<CommandLine> attempt(const std::string &text) {
    std::istringstream stream("zerocc train " + text);
    std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
    std::vector<const char *> argv(words.size());
    std::ranges::transform(words, argv.begin(), &std::string::c_str);
    return parseCommandLine(argv.size(), argv.data());
  }

  static CommandLine parse(const std::string &text) { return attempt(text).value(); }

  CommandLine parseFile(const std::string &yaml, const std::string &overrides = "") const {
    return parse(scratch.write("job.yaml", yaml) + " " + overrides);
  }

  void expectRefused(const std::string &yaml, const std::vector<std::string> &mentions) const {
    expectError([&] { parseFile(yaml); }, mentions);
  }

  const std::string job = "model_name_or_path: base # a folder\ndo_train: true\ndataset: a\n";
  Scratch scratch;
};

TEST_F(LlamaFactory, AFileAndACommandLineMeanTheSame) {
  CommandLine file = parseFile(job + "bf16: yes\nwarmup_ratio: 0.1\nplot_loss: true\n"
                                     "report_to: [wandb, tensorboard]\nddp_timeout: 60\n"
                                     "logging_steps: 5\nenable_thinking: false\nseed: null\n");
  CommandLine words = parse("--model_name_or_path base --do_train --dataset a --bf16 True "
                            "--warmup-ratio=0.1 --plot_loss --report_to wandb tensorboard "
                            "--ddp_timeout 60 --logging_step 5 --no_enable_thinking");
  EXPECT_EQ(file.model, "base");
  EXPECT_EQ(words.model, "base");
  EXPECT_EQ(file.shapingWords, words.shapingWords);
  EXPECT_EQ(file.runWords, words.runWords);
  EXPECT_EQ(file.compile.bf16, true);
  EXPECT_THAT(file.runWords,
              IsSupersetOf({"--warmup_steps=0.1", "--timeout=60", "--logging_steps=5"}));
}

TEST_F(LlamaFactory, ItsDefaultsHoldOnlyForItsJobs) {
  CommandLine theirs = parseFile(job + "eval_steps: 7\n");
  EXPECT_EQ(theirs.compile.lora.finetuningType, "lora");
  EXPECT_THAT(theirs.runWords,
              IsSupersetOf({"--stage=sft", "--resume_from_checkpoint=latest", "--save_steps=500"}));
  EXPECT_EQ(theirs.run.evalSteps, 0);
  EXPECT_THAT(parseFile(job, "overwrite_output_dir=true").runWords,
              Not(Contains(HasSubstr("resume"))));
  EXPECT_EQ(parseFile(job + "lora_rank: 4\n", "finetuning_type=full").compile.lora.rank,
            std::nullopt);

  CommandLine ours = parseFile("model_name_or_path: base\ndata: a.txt\neval_steps: 7\n");
  EXPECT_EQ(ours.compile.lora.finetuningType, std::nullopt);
  EXPECT_THAT(ours.runWords, ElementsAre("--data=a.txt", "--eval_steps=7"));
}

TEST_F(LlamaFactory, TheCommandLineOverridesTheFile) {
  CommandLine line = parseFile(job + "seed: 1\nmax_steps: 2\nlearning_rate: 3\n",
                               "seed=4 --max_steps 5 learning_rate=null local");
  EXPECT_EQ(line.run.seed, 4);
  EXPECT_EQ(line.run.maxSteps, 5);
  EXPECT_EQ(line.run.learningRate, std::nullopt);
  EXPECT_EQ(line.model, "local");
  EXPECT_EQ(line.run.modelPath, "");
}

TEST_F(LlamaFactory, AnEpochIsAShareOfTheRun) {
  double share = parseFile(job + "eval_strategy: epoch\nnum_train_epochs: 5\n").run.evalSteps;
  for (int stepsPerEpoch : {1, 7, 1'000'000})
    EXPECT_EQ(std::ceil(share * 5 * stepsPerEpoch), stepsPerEpoch);
  expectRefused(job + "eval_strategy: epoch\nmax_steps: 9\n", {"job.yaml:4: 'eval_strategy'"});
}

TEST_F(LlamaFactory, ADataSeedIsTheSeed) {
  EXPECT_EQ(parseFile(job + "data_seed: 7\n").run.seed, 7);
  EXPECT_EQ(parseFile(job + "data_seed: 7\nseed: 7\n").run.seed, 7);
  expectRefused(job + "data_seed: 7\nseed: 8\n", {"job.yaml:4: 'data_seed'", "equal"});
}

TEST_F(LlamaFactory, ValuesKeepTheirText) {
  CommandLine line = parseFile("\xEF\xBB\xBFoutput_dir: &name 1.10\r\nmodel_name_or_path: *name\r\n"
                               "lr_scheduler_kwargs:\r\n  num_cycles: 2\r\n");
  EXPECT_EQ(line.run.outputDir, "1.10");
  EXPECT_EQ(line.model, "1.10");
  EXPECT_EQ(line.run.schedulerArguments, R"({"num_cycles":2E0})");
}

TEST_F(LlamaFactory, WholeNumbersAreDecimalHoweverTheyAreWritten) {
  CommandLine line = parse("--do_train base --max_steps 010 --seed 08 --cutoff_len 1e2 "
                           "--max_samples 1_000 --output_dir 010 --ddp_timeout 18000000000");
  EXPECT_EQ(line.model, "base");
  EXPECT_EQ(line.compile.rowLength, 100);
  EXPECT_THAT(line.runWords, IsSupersetOf({"--max_steps=10", "--seed=8", "--max_samples=1000",
                                           "--output_dir=010", "--timeout=1e9"}));
  expectRefused(job + "max_steps: 1.5\n", {"max_steps"});
}

TEST_F(LlamaFactory, ABlankNumberIsNotTakenForTheDefault) {
  expectRefused(job + "learning_rate:\n", {"job.yaml:4: 'learning_rate' is empty"});
  expectRefused(job + "lora_dropout: ''\n", {"lora_dropout", "empty"});
  expectError([&] { parseFile(job + "seed: 1\n", "seed="); }, {"'seed' is empty"});
  for (std::string flag : {"--cutoff_len", "--norm_type", "--lora_alpha", "--memory_limit"})
    expectError([&] { parse("base " + flag + "= --bf16"); }, {flag, "empty"});

  CommandLine line = parseFile(job + "max_samples:\nseed:\nprofile:\n", "seed=3");
  EXPECT_EQ(line.run.dataFlags.maxSamples, std::nullopt);
  EXPECT_EQ(line.run.seed, 3);
}

TEST_F(LlamaFactory, PathsMayStartAtTheHomeFolder) {
  std::string home = expandHome("~");
  CommandLine line = parseFile("model_name_or_path: ~/base\ndeepspeed: ~/ds.json\n",
                               "output_dir=~/out --adapter_name_or_path=~/adapter");
  EXPECT_EQ(line.model, home + "/base");
  EXPECT_EQ(line.compile.deepspeed, home + "/ds.json");
  EXPECT_EQ(line.compile.lora.adapter, home + "/adapter");
  EXPECT_THAT(line.runWords, ElementsAre("--output_dir=" + home + "/out"));
  EXPECT_EQ(parse("~/base").model, home + "/base");
  expectError([] { parse("~/no-such-job.yaml"); }, {home + "/no-such-job.yaml"});
}

TEST_F(LlamaFactory, AllThatWeLackIsNamedAtOnce) {
  expectRefused(job + "stage: ppo\nfinetuning_type: oft\npissa_init: true\npure_bf16: true\n"
                      "lerning_rate: 1\nbf16: maybe\n",
                {"job.yaml:4: 'stage' is ppo", ":5: 'finetuning_type'", ":6: 'pissa_init'",
                 ":7: 'pure_bf16'", "nearest, 'learning_rate'", ":9: 'bf16' is 'maybe'"});
  EXPECT_EQ(parseFile(job + "pissa_init: false\noptim: adamw_torch\nray_num_workers: 4\n").model,
            "base");
}

TEST_F(LlamaFactory, AJobWithDoEvalAloneOnlyEvaluates) {
  const std::string evaluating = "model_name_or_path: base\neval_dataset: a\ndo_eval: true\n";
  EXPECT_FALSE(parseFile(evaluating).run.trains);
  EXPECT_TRUE(parseFile(evaluating + "do_train: true\n").run.trains);
  EXPECT_TRUE(parseFile(evaluating + "data: rows.jsonl\n").run.trains);
}

TEST_F(LlamaFactory, BadYamlIsNamed) {
  expectRefused("", {"job.yaml:1: holds no settings"});
  expectRefused(job + "seed 3\nbf16: true\n", {"job.yaml:4: not valid YAML"});
  expectRefused(job + "dataset: b\n", {"job.yaml:4: 'dataset' is given twice"});
  expectRefused(job + "run_name: caf\xE9 noir\n", {"job.yaml:4", "UTF-8"});
  expectRefused(job + "seed: ${other}\n", {"job.yaml:4: interpolation"});
  expectRefused(job + "---\nseed: 1\n", {"job.yaml:4", "second"});
  expectRefused("seed: " + std::string(500'000, '['), {"job.yaml:1", "16 levels"});
  expectRefused(std::string(2 << 20, '#'), {"job.yaml", "limit of 1 MiB"});
  expectRefused("a: &a " + std::string(600'000, 'x') + "\nb: [*a, *a]\n", {"job.yaml:2: aliases"});
}

TEST_F(LlamaFactory, NoneOfOurFlagsIsListedAsForeign) {
  testing::internal::CaptureStdout();
  EXPECT_FALSE(attempt("--help"));
  std::string help = testing::internal::GetCapturedStdout();
  EXPECT_THAT(help, HasSubstr("\n  --cutoff_len "));
  for (const ForeignFlags &flags : foreignFlags())
    for (std::string_view name : flags.names)
      EXPECT_THAT(help, Not(HasSubstr(fmt::format("\n  --{} ", name))));
}

} // namespace
} // namespace zerocc
