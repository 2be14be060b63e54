// Whole runs of the toy model, through everything but `main`.

#include "test/runtime/Support.h"

#include "runtime/base/Json.h"
#include "runtime/formats/Safetensors.h"
#include "runtime/profile/Trace.h"
#include "runtime/train/Monitor.h"
#include "runtime/train/Run.h"
#include "tools/dump/Summary.h"

#include <fmt/format.h>

#include <cmath>
#include <sstream>

namespace zerocc::test {
namespace {

using namespace runtime;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

constexpr double kRate = 0.05;

/// The toy model in float64, with Trainer's AdamW at a constant rate and no clipping.
struct Reference {
  std::vector<double> weights = std::vector<double>(kToyVocabulary, 0.25);
  std::vector<double> first = std::vector<double>(kToyVocabulary), second = first, gradient;
  std::vector<double> losses, norms;

  double loss(std::span<const std::vector<int>> rows) {
    gradient.assign(kToyVocabulary, 0);
    double sum = 0, count = 0;
    for (const std::vector<int> &row : rows)
      for (size_t position = 0; position + 1 < row.size(); ++position, ++count) {
        double error = weights[row[position]] - row[position + 1] / 100.0;
        sum += error * error / 2;
        gradient[row[position]] += error;
      }
    for (double &value : gradient)
      value /= count;
    return sum / count;
  }

  void step(std::span<const std::vector<int>> rows) {
    losses.push_back(loss(rows));
    double squares = 0, update = static_cast<double>(losses.size());
    for (size_t index = 0; index < weights.size(); ++index) {
      double g = gradient[index];
      squares += g * g;
      first[index] = 0.9 * first[index] + 0.1 * g;
      second[index] = 0.999 * second[index] + 0.001 * g * g;
      weights[index] -= kRate * first[index] / (1 - std::pow(0.9, update)) /
                        (std::sqrt(second[index] / (1 - std::pow(0.999, update))) + 1e-3);
    }
    norms.push_back(std::sqrt(squares));
  }
};

class Training : public ScratchTest {
protected:
  Training() {
    std::string text;
    for (int index = 0; index < 14; ++index) {
      std::vector<int> &row = rows.emplace_back();
      for (int position = 0; position < 2 + index % 3; ++position)
        row.push_back((index * 7 + position * 31) % 40);
      text += fmt::format("{{\"input_ids\": [{}]}}\n", fmt::join(row, ","));
    }
    flags.data = write("rows.jsonl", text);
    setWeights(0.25);
    flags.modelPath = folder / "model";
    flags.outputDir = folder / "out";
    flags.checkpoints.overwrite = true;
    flags.shuffle = false;
    flags.epochs = 2;
    flags.loggingSteps = 0;
    flags.learningRate = kRate;
    flags.adamEpsilon = 1e-3;
    flags.maxGradNorm = 0;
    flags.schedulerType = "constant";
  }

  void setWeights(float value) {
    write("model/model.safetensors",
          safetensors({{"weight", {kToyVocabulary}, std::vector<float>(kToyVocabulary, value)}}));
  }

  void train(int worldSize, const std::string &diskPath = "") {
    builder = toyPlan(worldSize, diskPath);
    plan = &builder.finish();
    runTraining(*plan, flags, [](const plan::Plan &plan, const BackendOptions &options) {
      return cpu::createCpuBackend(plan, options, kToyKernels);
    });
  }

  /// A key of each line; NaN for null.
  std::vector<double> column(std::string_view key, const char *file = "out/metrics.jsonl") const {
    std::vector<double> values;
    std::istringstream lines(read(file));
    for (std::string line; std::getline(lines, line);) {
      json::value value = parseJson(line, file).at(key);
      values.push_back(value.is_null()   ? NAN
                       : value.is_bool() ? value.get_bool()
                                         : value.to_number<double>());
    }
    return values;
  }

  std::vector<double> savedWeights() const {
    StoredTensor tensor = StoredTensors(folder / "out", "model").byName.at("weight");
    std::vector<float> values(kToyVocabulary);
    tensor.file->read(tensor.offset, std::as_writable_bytes(std::span(values)));
    return {values.begin(), values.end()};
  }

  /// Six steps: two epochs, each ending in a batch of two rows.
  Reference expected() const {
    Reference reference;
    for (size_t start : {0, 6, 12, 0, 6, 12})
      reference.step(std::span(rows).subspan(start, std::min<size_t>(6, rows.size() - start)));
    return reference;
  }

  std::vector<std::vector<int>> rows;
  RunFlags flags;
  PlanBuilder builder;
  const plan::Plan *plan = nullptr;
};

TEST_F(Training, StateOnTheDiskChangesNoBits) {
  train(2);
  std::string weights = read("out/model.safetensors");
  std::vector<double> losses = column("loss");
  for (std::optional<uint64_t> seed : {std::optional<uint64_t>(), {1}, {2}}) {
    flags.scramble = seed;
    train(2, folder / "swap");
    EXPECT_EQ(column("loss"), losses);
    EXPECT_TRUE(read("out/model.safetensors") == weights);
  }
  EXPECT_EQ(report::summarize(*plan).hostSyncs, 0);
  EXPECT_TRUE(fs::is_empty(folder / "swap"));
  EXPECT_THAT([&] { train(2, flags.data + "/swap"); }, failsWith("'nvme_path'", "cannot be made"));
}

TEST_F(Training, EveryLayoutAndOrderMatchesTheReference) {
  Reference reference = expected();
  for (int worldSize : {1, 2, 3, 6})
    for (std::optional<uint64_t> seed : {std::optional<uint64_t>(), {1}, {2}}) {
      SCOPED_TRACE(fmt::format("{} ranks, seed {}", worldSize, seed.value_or(0)));
      flags.scramble = seed;
      train(worldSize);
      EXPECT_THAT(column("loss"), Pointwise(DoubleNear(1e-6), reference.losses));
      EXPECT_THAT(column("grad_norm"), Pointwise(DoubleNear(1e-6), reference.norms));
      EXPECT_THAT(savedWeights(), Pointwise(DoubleNear(1e-5), reference.weights));
    }
}

TEST_F(Training, WritesWhatTheInterfacePromises) {
  write("model/tokenizer.json", "tokens");
  train(2);
  EXPECT_THAT(column("step"), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(column("tokens"), ElementsAre(12, 12, 3, 12, 12, 3));
  EXPECT_THAT(column("learning_rate"), testing::Each(kRate));
  EXPECT_THAT(column("loss_scale"), testing::Each(1));
  EXPECT_THAT(column("skipped"), testing::Each(0));
  EXPECT_THAT(column("seconds"), testing::Each(testing::Gt(0)));

  plan::Traffic planned = report::summarize(*plan).traffic;
  EXPECT_EQ(planned.collectives, 3);
  EXPECT_THAT(column("collectives_per_step", "out/run.json"), ElementsAre(3));
  EXPECT_THAT(column("sent_bytes_per_step", "out/run.json"), ElementsAre(planned.sentBytes));

  EXPECT_EQ(read("out/config.json"),
            "{\"model_type\":\"toy\",\"torch_dtype\":\"float32\",\"dtype\":\"float32\"}\n");
  EXPECT_EQ(read("out/tokenizer.json"), "tokens");
  EXPECT_THAT(read("out/model.safetensors"), HasSubstr(R"("__metadata__":{"format":"pt"})"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / "out"), {}), 8);
}

TEST_F(Training, AProfileHoldsEachOpInOrderAndChangesNothing) {
  flags.profile = folder / "profile.json";
  train(2);
  EXPECT_THAT(column("loss"), Pointwise(DoubleNear(1e-6), expected().losses));
  report::Timeline measured = report::readProfile(*plan, flags.profile);
  EXPECT_EQ(measured.measuredSteps, 5);
  ASSERT_FALSE(measured.loops.empty());
  constexpr double kRounding = 3e-9;
  for (const report::Loop &loop : measured.loops) {
    double end = 0; // a CPU rank runs its streams in issue order
    for (const report::TimedOp &op : loop.ops) {
      EXPECT_GE(op.start, end - kRounding);
      end = op.start + op.seconds;
    }
    EXPECT_GT(end, 0);
    EXPECT_LE(end, loop.tripSeconds + kRounding);
    EXPECT_LT(loop.tripSeconds, measured.stepSeconds);
  }
}

TEST_F(Training, EvaluationCountsEachRowOnceAndChangesNothing) {
  flags.evalData = flags.data;
  flags.evalSteps = 4;
  flags.scramble = 5;
  train(3);
  Reference reference = expected();
  EXPECT_THAT(column("loss"), Pointwise(DoubleNear(1e-6), reference.losses));
  EXPECT_THAT(column("step", "out/eval.jsonl"), ElementsAre(4, 6));
  EXPECT_THAT(column("tokens", "out/eval.jsonl"), ElementsAre(27, 27));
  EXPECT_NEAR(column("eval_loss", "out/eval.jsonl").back(), reference.loss(rows), 1e-6);
}

TEST_F(Training, ShuffledRunsFromScratchAgreeAcrossLayouts) {
  flags.shuffle = flags.trainFromScratch = true;
  train(1);
  std::vector<double> losses = column("loss");
  train(3);
  EXPECT_THAT(column("loss"), Pointwise(DoubleNear(1e-6), losses));
  flags.seed = 1;
  train(3);
  EXPECT_THAT(column("loss"), testing::Not(Pointwise(DoubleNear(1e-3), losses)));
}

TEST_F(Training, BadInputIsRefusedBeforeAnythingIsLost) {
  write("out/metrics.jsonl", "earlier");
  auto expectRefusal = [&](auto RunFlags::*flag, const auto &value, const char *words) {
    RunFlags good = flags;
    flags.*flag = value;
    EXPECT_THAT([&] { train(2); }, failsWith(words));
    flags = good;
  };
  expectRefusal(&RunFlags::data, "", "'--data' is missing");
  expectRefusal(&RunFlags::data, write("bad.jsonl", "{"), "bad.jsonl:1");
  expectRefusal(&RunFlags::modelPath, "", "--train_from_scratch");
  expectRefusal(&RunFlags::modelPath, "./absent", "not a folder");
  expectRefusal(&RunFlags::outputDir, folder / "rows.jsonl/out", "cannot be made");
  expectRefusal(&RunFlags::outputDir, folder / "model", "not overwritten");
  expectRefusal(&RunFlags::evalSteps, 2, "--eval_data");
  expectRefusal(&RunFlags::profile, folder / "none/profile", "cannot write");
  setWeights(NAN);
  EXPECT_THAT([&] { train(2); }, failsWith("model.safetensors", "'weight' holds NaN"));
  EXPECT_EQ(read("out/metrics.jsonl"), "earlier");
}

class Warnings : public ScratchTest {
protected:
  std::string after(const std::vector<kernels::StepDecision> &decisions) {
    Monitor monitor({folder, 1000, 0, {.dynamic = true}, 152064});
    testing::internal::CaptureStderr();
    for (size_t step = 0; step < decisions.size(); ++step)
      monitor.recordStep(static_cast<int64_t>(step) + 1, decisions[step], 1);
    return testing::internal::GetCapturedStderr();
  }
};

TEST_F(Warnings, SayWhenARunIsNotLearning) {
  kernels::StepDecision fine{.loss = 3, .count = 8, .gradNorm = 1};
  kernels::StepDecision chance{.loss = 11.9321, .count = 8, .gradNorm = 1};
  EXPECT_EQ(after({fine, chance, fine}), "");
  EXPECT_THAT(after({chance}), HasSubstr("ln(152064)"));
  EXPECT_THAT(after({fine, chance, chance, chance, chance, chance}), HasSubstr("step 6"));
  EXPECT_THAT(after({{.loss = 3, .count = 8, .gradNorm = 0}}), HasSubstr("exactly 0"));
  EXPECT_THAT(after({fine, {.loss = 0, .count = 0, .skipped = true}}),
              HasSubstr("step 2: no row has a target"));
}

TEST_F(Warnings, OverflowStopsARunOnlyAtTheLowestScale) {
  kernels::StepDecision overflow{
      .loss = 3, .count = 8, .gradNorm = INFINITY, .lossScale = 2, .skipped = true};
  EXPECT_EQ(after(std::vector(2 * kMaxNonFiniteSteps, overflow)), "");
  overflow.overflowAtMinScale = true;
  EXPECT_THAT([&] { Monitor({.outputFolder = folder}).recordStep(7, overflow, 1); },
              failsWith("step 7", "'min_loss_scale'", "--bf16"));
}

} // namespace
} // namespace zerocc::test
