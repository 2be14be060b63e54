// What a run may replace in its output folder, and what it must leave.

#include "test/runtime/ToyRuns.h"

#include "runtime/base/Paths.h"
#include "runtime/train/Export.h"

#include <cmath>
#include <sys/resource.h>

namespace zerocc::test {
namespace {

using namespace runtime;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class Output : public ToyRuns {
protected:
  std::function<void()> training() {
    return [this] { train(); };
  }
  std::function<void()> exporting(const char *checkpoint) {
    return [=, this] {
      RunFlags own = flags;
      own.checkpoints.exportFrom = folder / checkpoint;
      exportCheckpoint(toyPlan(1).finish(), own);
    };
  }

  std::vector<std::string> namesInOutput() const {
    std::vector<std::string> names;
    for (const fs::path &entry : entriesOf(flags.outputDir))
      names.push_back(entry.filename());
    return names;
  }
};

TEST_F(Output, AnEarlierModelIsNotReplacedUnasked) {
  for (const char *name : {"model.safetensors", "model-00001-of-00002.safetensors",
                           "adapter_model.safetensors", "pytorch_model.bin", "config.json",
                           "tokenizer.json", "metrics.jsonl", "eval.jsonl", "run.json"}) {
    fs::path file = write(fs::path("out") / name, "mine");
    for (const char *resumeFrom : {"", "latest"}) {
      saving.resumeFrom = resumeFrom;
      EXPECT_THAT(training(), failsWith(name, "--overwrite_output_dir"));
    }
    EXPECT_THAT(namesInOutput(), ElementsAre(name));
    EXPECT_EQ(read(file), "mine");
    fs::remove(file);
  }
}

TEST_F(Output, OnlyItsOwnCheckpointLetsARunReplaceTheModel) {
  train();
  flags.outputDir = folder / "other";
  train();
  resume("out/checkpoint-4", "other");
  EXPECT_THAT(training(), failsWith("--overwrite_output_dir"));
  EXPECT_THAT(exporting("other/checkpoint-4"), failsWith("--overwrite_output_dir"));
  resume("other/checkpoint-4", "other");
  EXPECT_EQ(train(), 0);
}

TEST_F(Output, ResumingSetsAsideAModelThatIsNewerThanTheCheckpoint) {
  train();
  std::string finished = model();
  resume("out/checkpoint-8", "out");
  saving.strategy = "no";
  flags.learningRate = 0.01;
  EXPECT_THAT(warningsOfTraining(), HasSubstr("superseded-1"));
  EXPECT_TRUE(read("out/superseded-1/model.safetensors") == finished);
  EXPECT_EQ(read("out/superseded-1/config.json"), read("out/config.json"));

  finished = model();
  flags.learningRate = 0.05;
  flags.maxSteps = 8;
  train();
  EXPECT_TRUE(read("out/superseded-2/model.safetensors") == finished);
  EXPECT_FALSE(model() == finished);
}

TEST_F(Output, ANewerModelIsKeptHoweverOftenTheRunResumes) {
  train();
  std::string finished = model();
  OutputFolder(flags, /*isKeeper=*/false).resumeFrom(8); // a run that then died
  resume("out/checkpoint-9", "out");
  flags.maxSteps = 12;
  train();
  EXPECT_TRUE(read("out/superseded-1/model.safetensors") == finished);
}

TEST_F(Output, RepeatingOrExtendingARunKeepsNoCopies) {
  saving.resumeFrom = "latest";
  for (int steps : {4, 4, 6, 9}) {
    flags.maxSteps = steps;
    train();
  }
  fs::remove_all(folder / "out/checkpoint-9");
  train();
  EXPECT_FALSE(fs::exists(folder / "out/superseded-1"));
}

TEST_F(Output, ResumingSetsAsideWhatZeroccDidNotWrite) {
  train();
  const fs::path names[] = {"pytorch_model.bin", "adapter_model.safetensors", "vocab.txt",
                            "config.json"};
  for (const fs::path &name : names)
    write("out" / name, "mine");
  write("out/eval.jsonl", "mine");
  resume("out/checkpoint-9", "out");
  flags.maxSteps = 12;
  train();

  EXPECT_EQ(read("out/superseded-1/eval.jsonl"), "mine");
  for (const fs::path &name : names)
    EXPECT_EQ(read("out/superseded-2" / name), "mine");
  EXPECT_FALSE(fs::exists(folder / "out/superseded-2/model.safetensors"));
}

TEST_F(Output, AJobThatIsStartedAgainHearsThatItHasFinished) {
  saving = {.resumeFrom = "latest"};
  train();
  EXPECT_THAT(training(), failsWith("a finished model", "nothing is left to do"));
}

TEST_F(Output, AProfileDoesNotReplaceAnotherRunsModel) {
  flags.profile = write("other/model.safetensors", "theirs");
  EXPECT_THAT(training(), failsWith("'--profile'", "part of a model"));
  EXPECT_EQ(read(flags.profile), "theirs");
}

TEST_F(Output, OverwritingLeavesTheNewModelAndWhatIsNoModels) {
  write("out/model.safetensors.index.json",
        R"({"weight_map": {"a": "odd.weights", "b": "../outside", "c": "."}})");
  for (const char *name :
       {"out/odd.weights", "out/model-00002-of-00002.safetensors", "out/adapter_config.json",
        "out/adapter_model.safetensors", "out/pytorch_model.bin", "out/tokenizer.model",
        "out/additional_chat_templates/tools.jinja", "out/notes.txt", "out/rows.safetensors",
        "outside"})
    write(name, "old");
  saving = {.overwrite = true};
  train();
  EXPECT_THAT(namesInOutput(),
              UnorderedElementsAre("config.json", "model.safetensors", "run.json", "metrics.jsonl",
                                   "all_results.json", "train_results.json", "trainer_state.json",
                                   "notes.txt", "rows.safetensors"));
  EXPECT_EQ(read("outside"), "old");
}

TEST_F(Output, AModelThatAppearsDuringTheRunIsMovedAside) {
  OutputFolder output(flags, /*isKeeper=*/true);
  write("out/model.safetensors", "theirs");
  write(output.draft() / "model.safetensors", "ours");
  output.replaceModel();
  EXPECT_EQ(model(), "ours");
  EXPECT_EQ(read("out/superseded-1/model.safetensors"), "theirs");
}

TEST_F(Output, WeightsThatAreNotFiniteReplaceNothing) {
  flags.maxSteps = 1;
  saving = {.overwrite = true};
  train();
  std::string before = model();

  // The decay alone takes the weights past float32.
  flags.learningRate = flags.weightDecay = 1e30;
  EXPECT_THAT(training(), failsWith("'weight'", "infinite or NaN", "no model is saved"));
  saving.steps = 1;
  EXPECT_THAT(training(), failsWith("'weight'", "infinite or NaN", "Step 1 is not saved"));
  EXPECT_TRUE(model() == before);
  EXPECT_THAT(namesInOutput(),
              ElementsAre("all_results.json", "config.json", "metrics.jsonl", "model.safetensors",
                          "train_results.json", "trainer_state.json"));
}

TEST_F(Output, OverwritingRemovesNoCheckpointOfAnotherProgram) {
  train();
  write("out/checkpoint-4/trainer_state.json", "saved into ours");
  write("out/checkpoint-5/model.safetensors", "theirs");
  saving = {.steps = 5, .onlyModel = true, .overwrite = true};
  train();
  EXPECT_THAT(saved(), ElementsAre(5, 9));
  EXPECT_THAT(saved("superseded-1"), ElementsAre(4, 5));
  EXPECT_EQ(read("out/superseded-1/checkpoint-5/model.safetensors"), "theirs");

  saving = {.overwrite = true};
  train();
  EXPECT_THAT(saved(), IsEmpty());
  EXPECT_FALSE(fs::exists(folder / "out/superseded-2"));
}

TEST_F(Output, ALimitCountsAndRemovesOnlyOurCheckpoints) {
  train();
  write("out/checkpoint-1/optimizer.pt", "theirs");
  write("out/checkpoint-7/manifest.json", "theirs");
  resume("out/checkpoint-8", "out");
  saving.totalLimit = 2;
  train();
  EXPECT_THAT(saved(), ElementsAre(1, 7, 8, 9));
}

TEST_F(Output, NoInputIsReplacedEvenWhenOverwriting) {
  saving.overwrite = true;
  fs::create_directories(folder / "out");
  fs::create_directory_symlink("out", folder / "link");
  RunFlags good = flags;
  auto expectRefusal = [&](const char *flag, const fs::path &input) {
    std::string before = read(input);
    EXPECT_THAT(training(), failsWith(flag)) << input;
    EXPECT_EQ(read(input), before);
    flags = good;
  };

  flags.evalData = writeRows("link/eval.jsonl", 0);
  expectRefusal("'--output_dir'", flags.evalData);
  flags.data = writeRows("out/checkpoint-3/rows.jsonl", 0);
  expectRefusal("'--output_dir'", flags.data);

  write("out/dataset_info.json", R"({"held": {"file_name": "eval.jsonl"}})");
  flags.dataFlags.datasetDir = folder / "out";
  flags.dataFlags.evalDataset = "held";
  expectRefusal("'--output_dir'", "out/eval.jsonl");

  startFrom("out", std::vector<float>(kToyVocabulary));
  fs::create_directory(folder / "linked");
  fs::create_symlink("../out/model.safetensors", folder / "linked/model.safetensors");
  flags.modelPath = folder / "linked";
  expectRefusal("'--output_dir'", "out/model.safetensors");

  fs::create_symlink("rows.jsonl", folder / "profile.json");
  flags.profile = folder / "profile.json";
  expectRefusal("'--profile'", flags.data);
  flags.profile = folder / "link/run.json";
  expectRefusal("'--profile'", flags.data);
}

TEST_F(Output, OneJobAtATimeWritesToAFolder) {
  train();
  flags.outputDir = folder / "busy";
  flags.timeoutSeconds = 0.01;
  {
    OutputFolder rival(flags, /*isKeeper=*/true);
    EXPECT_THAT([&] { OutputFolder(flags, true); }, failsWith("'--output_dir'", "another job"));
    EXPECT_THAT(exporting("out/checkpoint-4"), failsWith("'--output_dir'", "another job"));
  }
  EXPECT_THAT(namesInOutput(), IsEmpty());
  exporting("out/checkpoint-4")();
  EXPECT_THAT(namesInOutput(), ElementsAre("config.json", "model.safetensors"));
}

TEST_F(Output, RoomIsCheckedBeforeTheFirstStep) {
  EXPECT_THAT([&] { OutputFolder(flags, true).checkRoom(uint64_t{1} << 62, 0, "the model"); },
              failsWith("'--output_dir'", "free space", "the model"));

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  rlimit small{kToyVocabulary * sizeof(float), usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  std::string message;
  try {
    train();
  } catch (const Error &error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_THAT(message, HasSubstr("`ulimit -f`"));
  EXPECT_THAT(namesInOutput(), IsEmpty());
}

} // namespace
} // namespace zerocc::test
