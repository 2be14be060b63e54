// The format, and whole runs of the toy model that save and resume.

#include "test/runtime/Support.h"

#include "runtime/checkpoint/Folder.h"
#include "runtime/train/Resume.h"
#include "runtime/train/Run.h"

#include <fmt/format.h>

#include <csignal>
#include <fcntl.h>
#include <sstream>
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

/// The toy's kernel, which signals its process at its `callsUntilSignal`-th call.
int callsUntilSignal = 0;
void signallingKernel(void *const *buffers, int64_t begin, int64_t end) {
  if (--callsUntilSignal == 0)
    kill(getpid(), SIGTERM);
  kToyKernels[0](buffers, begin, end);
}
const cpu::GeneratedKernel kKernels[] = {signallingKernel};

/// Three epochs of 14 rows, in 9 steps.
class Checkpoints : public ScratchTest {
protected:
  Checkpoints() {
    std::string rows;
    for (int index = 0; index < 14; ++index)
      rows += fmt::format("{{\"input_ids\": [{}, {}]}}\n", index % 5, index * 7);
    flags.data = write("rows.jsonl", rows);
    flags.outputDir = folder / "out";
    flags.trainFromScratch = true;
    flags.loggingSteps = 0;
    flags.learningRate = 0.05;
    saving.steps = 2;
  }
  ~Checkpoints() override { callsUntilSignal = 0; }

  int run(PlanBuilder builder) {
    return runTraining(builder.finish(), flags,
                       [](const plan::Plan &plan, const BackendOptions &options) {
                         return cpu::createCpuBackend(plan, options, kKernels);
                       });
  }
  int train(int worldSize = 2) { return run(toyPlan(worldSize)); }
  std::string warningsOfTraining(int worldSize = 2) {
    testing::internal::CaptureStderr();
    train(worldSize);
    return testing::internal::GetCapturedStderr();
  }

  void resume(const char *checkpoint, const char *output) {
    saving.resumeFrom = folder / checkpoint;
    flags.outputDir = folder / output;
  }

  std::vector<double> column(std::string_view key, const char *file = "metrics.jsonl") const {
    std::vector<double> values;
    std::istringstream lines(read(fs::path(flags.outputDir) / file));
    for (std::string line; std::getline(lines, line);)
      values.push_back(parseJson(line, file).at(key).to_number<double>());
    return values;
  }
  std::string model() const { return read(fs::path(flags.outputDir) / "model.safetensors"); }

  std::vector<int64_t> saved(const char *subfolder = "") const {
    std::vector<int64_t> steps;
    for (const auto &[step, path] : CheckpointFolder(fs::path(flags.outputDir) / subfolder).list())
      steps.push_back(step);
    return steps;
  }

  RunFlags flags;
  CheckpointFlags &saving = flags.checkpoints;
};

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
  resume("out/checkpoint-4", "changed");
  flags.seed = 1;
  flags.data = write("other.jsonl", R"({"input_ids": [1, 2]})");
  EXPECT_THAT(warningsOfTraining(),
              testing::AllOf(HasSubstr("'seed' was 42 and is now 1"), HasSubstr("'data' was 14")));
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
  resume("absent", "out");
  EXPECT_THAT([&] { train(); }, failsWith("absent", "not a folder"));

  write("newer/manifest.json", sealManifest(R"({"version": 2,)"));
  resume("newer", "out");
  EXPECT_THAT([&] { train(); }, failsWith("manifest.json", "version 2"));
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
  write("model/model.safetensors",
        safetensors({{"weight", {kToyVocabulary}, std::vector<float>(kToyVocabulary, NAN)}}));
  flags.trainFromScratch = false;
  flags.modelPath = folder / "model";
  saving = {.steps = 30, .resumeFrom = "latest"};
  flags.maxSteps = 30;
  train();
  flags.maxSteps = 1000;
  EXPECT_THAT([&] { train(); }, failsWith("step 50:", "not been finite"));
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
