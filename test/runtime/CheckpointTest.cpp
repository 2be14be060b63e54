// The format, and whole runs of the toy model that save and resume.

#include "test/runtime/ToyRuns.h"

#include "runtime/checkpoint/State.h"
#include "runtime/launch/Vitals.h"
#include "runtime/train/Export.h"

#include <csignal>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

namespace zerocc::test {
namespace {

using namespace runtime;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pointwise;
using Shards = ScratchTest;

TEST_F(Shards, AnyRangeReadsBackAcrossChunksAndFiles) {
  std::string whole(50 * kShardChunkBytes + 5, ' ');
  for (size_t index = 0; index < whole.size(); index += 97)
    whole[index] = static_cast<char>(index % 251);
  const uint64_t cuts[] = {whole.size(), kShardChunkBytes + 7, 0}; // rank 0 has the end
  Manifest manifest;
  for (size_t rank : {0, 1}) {
    ShardWriter writer(shardPath(folder, rank));
    writer.add(fmt::format("own/{}", rank), "abc");
    uint64_t first = cuts[rank + 1];
    writer.add("whole", first, cuts[rank] - first, [&](uint64_t offset, std::span<std::byte> out) {
      whole.copy(reinterpret_cast<char *>(out.data()), out.size(), first + offset);
    });
    manifest.shards.push_back(writer.finish());
  }
  write(kManifestName, formatManifest(manifest));

  Checkpoint checkpoint(folder);
  CheckpointReader reader(checkpoint);
  auto range = [&](uint64_t first, uint64_t bytes) {
    std::string text;
    reader.read("whole", first, bytes, [&](uint64_t offset, std::span<const std::byte> part) {
      EXPECT_EQ(offset, text.size());
      text.append(reinterpret_cast<const char *>(part.data()), part.size());
    });
    return text;
  };
  for (uint64_t first : {uint64_t{0}, kShardChunkBytes - 3, cuts[1] - 1, cuts[1]})
    for (uint64_t bytes : {uint64_t{1}, kShardChunkBytes, whole.size() - first})
      EXPECT_TRUE(range(first, bytes) == whole.substr(first, bytes)) << first << " " << bytes;
  EXPECT_THAT([&] { range(1, whole.size()); }, failsWith("lacks", "'whole'"));
}

/// The toy's kernel, which at its `callsUntilSignal`-th call signals its process, and waits until
/// the job has heard. Otherwise a run this short might end first.
int callsUntilSignal = 0;
void signallingKernel(void *const *buffers, int64_t begin, int64_t end) {
  if (--callsUntilSignal == 0) {
    kill(getpid(), SIGTERM);
    while (!(ownVitals->asks & Vitals::kHeld))
      sched_yield();
  }
  kToyKernels[0](buffers, begin, end);
}

/// The toy's kernel, with a NaN in its gradient.
void spoilingKernel(void *const *buffers, int64_t begin, int64_t end) {
  kToyKernels[0](buffers, begin, end);
  constexpr int kGradient = 4;
  *static_cast<float *>(buffers[kGradient]) = NAN;
}

using Checkpoints = ToyRuns;

TEST(CheckpointState, TakesItsSizesFromTheStoredTypes) {
  PlanBuilder builder = toyPlan(1);
  plan::BucketT &bucket = *builder.spec.buckets.front();

  bucket.moment_types.back() = plan::DType::BF16;
  EXPECT_EQ(stateBytes(builder.finish()), kToyVocabulary * (4 + 4 + 2));

  // Whole blocks of a byte an element, each with a float32 scale.
  bucket.moment_types.back() = plan::DType::Unsigned8;
  EXPECT_EQ(stateBytes(builder.finish()),
            kToyVocabulary * (4 + 4) + (kToyVocabulary + 255) / 256 * (256 + 4));

  bucket.type = plan::DType::BF16;
  EXPECT_THAT([&] { stateBytes(builder.finish()); }, failsWith("master weights in bf16"));
}

TEST_F(Checkpoints, AreSavedWhenTrainerWould) {
  auto stepsWith = [&, number = 0](const CheckpointFlags &given) mutable {
    saving = given;
    flags.outputDir = folder / std::to_string(++number);
    train();
    return saved();
  };
  EXPECT_THAT(stepsWith({}), IsEmpty());
  EXPECT_THAT(stepsWith({.steps = 4}), ElementsAre(4, 8, 9));
  EXPECT_THAT(stepsWith({.steps = 0.5}), ElementsAre(5, 9));
  EXPECT_THAT(stepsWith({.steps = 1, .totalLimit = 2}), ElementsAre(8, 9));
  EXPECT_THAT(stepsWith({.steps = 4, .strategy = "no"}), IsEmpty());
  EXPECT_THAT(stepsWith({.steps = 4, .strategy = "epoch"}), ElementsAre(3, 6, 9));
  flags.maxSteps = 501;
  EXPECT_THAT(stepsWith({}), ElementsAre(500));
}

TEST_F(Checkpoints, ResumeInAnyLayoutWithTheLogsBefore) {
  flags.evalData = flags.data;
  flags.evalSteps = 4;
  train();
  std::vector<double> losses = column("loss");
  std::string weights = model();
  flags.scramble = 3;
  saving.overwrite = true;
  for (const char *start : {"out/checkpoint-4", "out/checkpoint-6", "out/checkpoint-9"}) {
    resume(start, "same");
    run(toyPlan(2, folder / "swap"));
    EXPECT_EQ(column("loss"), losses);
    EXPECT_THAT(column("step", "eval.jsonl"), ElementsAre(4, 8, 9));
    EXPECT_TRUE(model() == weights);
  }
  for (int worldSize : {1, 3, 6}) {
    resume("out/checkpoint-2", "other");
    train(worldSize);
    EXPECT_THAT(column("loss"), Pointwise(DoubleNear(1e-6), losses));
  }
}

TEST_F(Checkpoints, AnotherBatchSizeGoesOnFromTheSameRow) {
  train();
  resume("out/checkpoint-4", "smaller");
  EXPECT_THAT(warningsOfTraining(4), HasSubstr("'train_batch_size' was 6 and is now 4"));
  EXPECT_THAT(column("tokens"), ElementsAre(6, 6, 2, 6, 4, 4, 4, 4, 4, 2));
}

TEST_F(Checkpoints, OtherChangesAreNamed) {
  train();
  resume("out/checkpoint-4", "same");
  EXPECT_EQ(warningsOfTraining(3), "");
  flags.seed = 1;
  resume("out/checkpoint-4", "within an epoch");
  EXPECT_THAT([&] { train(); }, failsWith("'seed' was 42", "--ignore_data_skip"));
  resume("out/checkpoint-6", "between epochs");
  EXPECT_THAT(warningsOfTraining(), HasSubstr("'seed' was 42 and is now 1"));

  flags.seed = 42;
  resume("out/checkpoint-4", "cosine");
  flags.schedulerType = "cosine";
  flags.schedulerArguments = R"({"num_cycles": 2})";
  EXPECT_THAT(warningsOfTraining(),
              HasSubstr("'lr_scheduler_kwargs/num_cycles' was not set and is now 2"));
  resume("cosine/checkpoint-6", "respaced");
  flags.schedulerArguments = R"({ "num_cycles":2.0 })";
  EXPECT_EQ(warningsOfTraining(), "");
}

TEST_F(Checkpoints, NewDataIsLearntFromItsFirstRowOrRefused) {
  train();
  std::string weights = model();
  flags.data = writeRows("new.jsonl", 1);
  resume("out/checkpoint-8", "out");
  EXPECT_THAT([&] { train(); }, failsWith("'data' was 14 rows", "--ignore_data_skip"));

  saving.ignoreDataSkip = true;
  resume("out/checkpoint-9", "out");
  EXPECT_THAT([&] { train(); }, failsWith("'data' was 14 rows", "no step left"));
  EXPECT_TRUE(model() == weights);

  resume("out/checkpoint-8", "out");
  EXPECT_THAT(warningsOfTraining(), HasSubstr("'data' was 14 rows"));
  EXPECT_THAT(column("tokens"), ElementsAre(6, 6, 2, 6, 6, 2, 6, 6, /*anew*/ 6, 6, 2));
}

TEST_F(Checkpoints, IgnoringTheDataSkipRewindsOnlyOnce) {
  saving = {.steps = 1, .resumeFrom = "latest", .ignoreDataSkip = true};
  flags.epochs = 0.5;
  train();
  train();
  EXPECT_THAT(column("step"), ElementsAre(1, 2));

  flags.data = writeRows("new.jsonl", 1);
  train();
  train();
  EXPECT_THAT(column("step"), ElementsAre(1, 2, 3, 4));
}

TEST_F(Checkpoints, AFinishedRunEvaluatesAgainOnlyOnNewData) {
  flags.evalData = flags.data;
  train();
  resume("out/checkpoint-9", "same");
  train();
  EXPECT_THAT(column("step", "eval.jsonl"), ElementsAre(9));

  flags.evalData = writeRows("new.jsonl", 1);
  resume("out/checkpoint-9", "resumed");
  train();
  std::vector<double> losses = column("eval_loss", "eval.jsonl");
  ASSERT_EQ(losses.size(), 2);
  EXPECT_NE(losses[0], losses[1]);

  resume("out/checkpoint-8", "retrained");
  train();
  EXPECT_THAT(column("eval_loss", "eval.jsonl"), ElementsAre(losses[1]));
}

TEST_F(Checkpoints, AFinishedRunTakesNoNewHyperparameter) {
  saving.resumeFrom = "latest";
  train();
  EXPECT_EQ(train(), 0);
  flags.learningRate = 0.01;
  EXPECT_THAT([&] { train(); }, failsWith("'learning_rate' was 0.05", "no step left"));

  flags.learningRate = 0.05;
  flags.maxSteps = 4;
  resume("out/checkpoint-4", "shortened");
  EXPECT_EQ(train(), 0);
}

TEST_F(Checkpoints, KnowEveryValueOfTheirBaseModel) {
  std::vector<float> weights(kToyVocabulary, 0.25);
  startFrom("base", weights);
  train();
  resume("out/checkpoint-4", "out");
  startFrom("narrower", weights, plan::DType::BF16);
  EXPECT_EQ(train(), 0);

  weights[57] = 0.5;
  startFrom("other", weights);
  EXPECT_THAT([&] { train(); },
              failsWith("another base model", "'weight'", flags.modelPath.c_str()));
  flags.trainFromScratch = true;
  EXPECT_THAT([&] { train(); }, failsWith("another base model", "random weights"));
}

TEST_F(Checkpoints, WhatCannotBeResumedIsRefused) {
  train();
  resume("out/checkpoint-4", "out");
  auto trainChanged = [&](const std::function<void(plan::PlanT &)> &change) {
    return [=, this] {
      PlanBuilder builder = toyPlan(2);
      change(builder.spec);
      run(std::move(builder));
    };
  };
  EXPECT_THAT(trainChanged([](auto &plan) { plan.parameters[0]->name = "other"; }),
              failsWith("checkpoint-4", "another model", "'weight'"));
  EXPECT_THAT(trainChanged([](auto &plan) { plan.parameters[0]->shape = {10, 10}; }),
              failsWith("'weight' has shape [100] and not [10, 10]"));
  EXPECT_THAT(trainChanged([](auto &plan) { plan.buckets[0]->algorithm = plan::Algorithm::Lion; }),
              failsWith("AdamW", "Lion", "'optimizer'"));
  flags.maxSteps = 3;
  EXPECT_THAT([&] { train(); }, failsWith("step 4", "'--max_steps'"));
  resume("out", "out");
  EXPECT_THAT([&] { train(); }, failsWith("name one", "checkpoint-9"));
  saving.overwrite = true;
  resume("absent", "out");
  EXPECT_THAT([&] { train(); }, failsWith("absent", "not a folder"));

  write("newer/manifest.json", sealManifest(R"({"version": 3,)"));
  resume("newer", "out");
  EXPECT_THAT([&] { train(); }, failsWith("manifest.json", "version 3"));
  EXPECT_THAT(saved(), ElementsAre(2, 4, 6, 8, 9));
  EXPECT_EQ(column("step").size(), 9);
}

TEST_F(Checkpoints, DamageToAnyByteNamesItsFile) {
  train();
  auto readAll = [&] {
    Checkpoint checkpoint(folder / "out/checkpoint-2");
    for (const char *key : {"master/weight", "moment1/weight", "moment2/weight"})
      CheckpointReader(checkpoint).verify(key);
  };
  resume("out/checkpoint-2", "out");
  for (const char *name : {"manifest.json", "rank-00000.bin", "rank-00001.bin"}) {
    fs::path path = folder / "out/checkpoint-2" / name;
    std::string whole = read(path);
    OffsetFile file(path, O_WRONLY);
    for (size_t index = 0; index < whole.size(); ++index) {
      char flipped = static_cast<char>(whole[index] ^ 1 << index % 8);
      file.write(index, std::as_bytes(std::span(&flipped, 1)));
      ASSERT_THAT(readAll, failsWith(name)) << index;
      file.write(index, std::as_bytes(std::span(&whole[index], 1)));
    }
    for (const std::string &other :
         {whole.substr(0, whole.size() / 2), whole + "\n", "x" + whole.substr(1)}) {
      write(path, other);
      EXPECT_THAT([&] { train(3); }, failsWith(name));
    }
    fs::remove(path);
    EXPECT_THAT([&] { train(3); }, failsWith(name));
    write(path, whole);
  }
  write("out/checkpoint-2/rank-00000.bin", read("out/checkpoint-4/rank-00000.bin"));
  EXPECT_THAT([&] { train(); }, failsWith("rank-00000.bin"));
  EXPECT_EQ(column("step").size(), 9);
}

TEST_F(Checkpoints, LatestIgnoresAndClearsWhatAKillLeaves) {
  saving.resumeFrom = "latest";
  train();
  std::string weights = model();
  CheckpointFolder checkpoints(folder / "out");
  fs::rename(checkpoints.path(9), checkpoints.draft(9));
  fs::rename(checkpoints.path(8), folder / "out/.unfinished-removal-checkpoint-8");
  write("out/metrics.jsonl", read("out/metrics.jsonl") + "{\"step\": 1");
  write("out/checkpoint-7-best/notes", "mine");
  saving.totalLimit = 2;
  train();
  EXPECT_THAT(column("step"), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));
  EXPECT_TRUE(model() == weights);
  EXPECT_THAT(saved(), ElementsAre(8, 9));
  EXPECT_EQ(read("out/checkpoint-7-best/notes"), "mine");
  for (const fs::path &entry : fs::directory_iterator(folder / "out"))
    EXPECT_FALSE(entry.filename().native().starts_with('.')) << entry;
}

TEST_F(Checkpoints, TwoRunsNeverMix) {
  train();
  saving.steps = 5;
  resume("out/checkpoint-4", "out");
  EXPECT_THAT(warningsOfTraining(), HasSubstr("superseded-1"));
  EXPECT_THAT(saved(), ElementsAre(2, 4, 5, 9));
  EXPECT_THAT(saved("superseded-1"), ElementsAre(6, 8, 9));

  saving.resumeFrom = "";
  for (const char *name : {"model.safetensors", "config.json"})
    fs::remove(folder / "out" / name); // as if the run had not ended
  EXPECT_THAT(warningsOfTraining(), HasSubstr("superseded-2"));
  EXPECT_THAT(saved(), ElementsAre(5, 9));
  EXPECT_THAT(saved("superseded-2"), ElementsAre(2, 4, 5, 9));

  saving = {.overwrite = true};
  EXPECT_THAT(warningsOfTraining(), HasSubstr("'--overwrite_output_dir'"));
  EXPECT_THAT(saved(), IsEmpty());
  EXPECT_FALSE(fs::exists(folder / "out/superseded-3"));
}

TEST_F(Checkpoints, GiveTheModelOfTheirStep) {
  train();
  flags.outputDir = folder / "models";
  saving.onlyModel = true;
  train();
  EXPECT_THAT(saved(), ElementsAre(2, 4, 6, 8, 9));
  EXPECT_TRUE(read("models/checkpoint-9/model.safetensors") == read("out/model.safetensors"));
  saving.resumeFrom = "latest";
  EXPECT_THAT([&] { train(); }, failsWith("checkpoint-9", "--save_only_model"));
  saving = {};
  flags.modelPath = folder / "models/checkpoint-4";
  EXPECT_THAT([&] { train(); }, failsWith("checkpoint-4", "not moved"));

  flags.modelPath = "";
  flags.outputDir = folder / "exported";
  saving.exportFrom = folder / "out/checkpoint-4";
  exportCheckpoint(toyPlan(3).finish(), flags);
  EXPECT_TRUE(model() == read("models/checkpoint-4/model.safetensors"));
  EXPECT_EQ(read("exported/config.json"), read("out/config.json"));
}

TEST_F(Checkpoints, SigtermSavesEvenWithinAnEvaluation) {
  kernel = signallingKernel;
  callsUntilSignal = 0;
  saving = {.strategy = "no", .resumeFrom = "latest"};
  flags.evalData = flags.data;
  flags.evalSteps = 2;
  train();
  std::string weights = model();
  std::vector<double> losses = column("loss"), evaluations = column("eval_loss", "eval.jsonl");
  // A step or a batch of an evaluation makes three calls.
  for (int call : {2, 8, 17}) {
    flags.outputDir = folder / std::to_string(call);
    callsUntilSignal = call;
    EXPECT_EQ(train(), 128 + SIGTERM);
    EXPECT_THAT(saved(), ElementsAre(column("step").back()));
    EXPECT_FALSE(fs::exists(fs::path(flags.outputDir) / "model.safetensors"));
    callsUntilSignal = 0;
    EXPECT_EQ(train(), 0);
    EXPECT_EQ(column("loss"), losses);
    EXPECT_EQ(column("eval_loss", "eval.jsonl"), evaluations);
    EXPECT_TRUE(model() == weights);
  }
}

TEST_F(Checkpoints, ARunOfNonFiniteStepsIsCountedAcrossThem) {
  saving = {.steps = 30, .resumeFrom = "latest"};
  flags.maxSteps = 2;
  train();
  kernel = spoilingKernel;
  flags.maxSteps = 40;
  EXPECT_THAT([&] { train(); }, failsWith("not been finite for the last 38 steps"));
  flags.maxSteps = 1000;
  EXPECT_THAT([&] { train(); }, failsWith("step 52:", "not been finite"));

  kernel = kToyKernels[0];
  flags.maxSteps = 40;
  EXPECT_THAT(warningsOfTraining(), HasSubstr("28 of 40 steps were skipped"));
  EXPECT_THAT(column("skipped_steps", "run.json"), ElementsAre(28));
}

TEST_F(Checkpoints, ThoseOfARunThatIsGoingWrongDisplaceNone) {
  saving = {.steps = 2, .resumeFrom = "latest", .totalLimit = 1};
  flags.maxSteps = 4;
  train();
  kernel = spoilingKernel;
  for (int steps : {7, 9}) {
    flags.maxSteps = steps;
    EXPECT_THAT([&] { train(); }, failsWith("not been finite"));
  }
  EXPECT_THAT(saved(), ElementsAre(4, 6, 8));

  kernel = kToyKernels[0];
  flags.maxSteps = 10;
  train();
  EXPECT_THAT(saved(), ElementsAre(10));
}

TEST_F(Checkpoints, ARunThatSkipsEveryStepSavesNoModel) {
  kernel = spoilingKernel;
  EXPECT_THAT([&] { train(); }, failsWith("every step was skipped (9 of 9)"));
  EXPECT_FALSE(fs::exists(folder / "out/model.safetensors"));
  EXPECT_THAT(read("out/metrics.jsonl"), HasSubstr(R"("grad_norm": null)"));
}

TEST_F(Checkpoints, AFullDiskLeavesTheLastOneWhole) {
  saving = {.steps = 2, .resumeFrom = "latest", .totalLimit = 1};
  flags.maxSteps = 4;
  train();
  flags.maxSteps = 9;
  std::signal(SIGXFSZ, SIG_IGN); // As every binary's `main` does.
  // The next shard is larger by two lines of metrics.
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  rlimit small{fs::file_size(folder / "out/checkpoint-4/rank-00000.bin"), usual.rlim_max};
  std::string message;
  setrlimit(RLIMIT_FSIZE, &small);
  try {
    train();
  } catch (const Error &error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_THAT(message, testing::AllOf(HasSubstr("rank-00000.bin: cannot write it"),
                                      HasSubstr("checkpoint-4 is whole")));
  EXPECT_THAT(saved(), ElementsAre(4));
  EXPECT_FALSE(fs::exists(CheckpointFolder(folder / "out").draft(6)));
  train();
  EXPECT_THAT(column("step"), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));
}

} // namespace
} // namespace zerocc::test
