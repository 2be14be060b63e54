// Whole runs of the toy model that save, resume and share folders.

#ifndef ZEROCC_TEST_RUNTIME_TOYRUNS_H
#define ZEROCC_TEST_RUNTIME_TOYRUNS_H

#include "test/runtime/Support.h"

#include "runtime/base/Json.h"
#include "runtime/checkpoint/Folder.h"
#include "runtime/train/Run.h"

#include <fmt/format.h>

#include <sstream>

namespace zerocc::test {

/// Three epochs of 14 rows, in 9 steps, with a checkpoint every 2.
class ToyRuns : public ScratchTest {
protected:
  ToyRuns() {
    flags.data = writeRows("rows.jsonl", 0);
    flags.outputDir = folder / "out";
    flags.trainFromScratch = true;
    flags.loggingSteps = 0;
    flags.learningRate = 0.05;
    saving.steps = 2;
  }

  fs::path writeRows(const char *name, int shift) const {
    std::string rows;
    for (int index = 0; index < 14; ++index)
      rows += fmt::format("{{\"input_ids\": [{}, {}]}}\n", index % 5 + shift, index * 7);
    return write(name, rows);
  }

  void startFrom(const fs::path &model, const std::vector<float> &weights,
                 plan::DType type = plan::DType::F32) {
    write(model / "model.safetensors", safetensors({{"weight", {kToyVocabulary}, weights, type}}));
    flags.trainFromScratch = false;
    flags.modelPath = folder / model;
  }

  int run(PlanBuilder builder) {
    return runtime::runTraining(
        builder.finish(), flags,
        [&](const plan::Plan &plan, const runtime::BackendOptions &options) {
          return runtime::cpu::createCpuBackend(plan, options, &kernel);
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
    for (const auto &[step, path] :
         runtime::CheckpointFolder(fs::path(flags.outputDir) / subfolder).list())
      steps.push_back(step);
    return steps;
  }

  runtime::RunFlags flags;
  runtime::CheckpointFlags &saving = flags.checkpoints;
  runtime::cpu::GeneratedKernel kernel = kToyKernels[0];
};

} // namespace zerocc::test

#endif // ZEROCC_TEST_RUNTIME_TOYRUNS_H
