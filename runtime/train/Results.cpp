// Sums up metrics.jsonl and eval.jsonl as Trainer's state and results.

#include "runtime/train/Results.h"

#include "runtime/base/Error.h"
#include "runtime/base/File.h"
#include "runtime/base/Json.h"
#include "runtime/checkpoint/Folder.h"
#include "runtime/train/OutputFolder.h"

#include <cmath>
#include <fstream>
#include <map>
#include <span>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

/// How each of these files starts. Trainer indents its own, which tells the two apart.
constexpr std::string_view kOpening = R"({"epoch":)";
/// The text with which zerocc_tools/reporting.py signs a picture.
constexpr std::string_view kPlotMark{"Software\0zerocc", 15};

/// A line of a log. A figure that was not finite is null there, and NaN here.
struct Line {
  double operator[](std::string_view key) const {
    const json::value *value = members.if_contains(key);
    return value && value->is_number() ? value->to_number<double>() : NAN;
  }

  int64_t step() const { return std::llround((*this)["step"]); }

  json::object members;
};

/// A line that someone has damaged must not fail a run that has saved its model.
void forEachLine(const fs::path &log, const std::function<void(const Line &)> &visit) {
  std::ifstream stream(log);
  for (std::string text; std::getline(stream, text);) {
    try {
      json::value parsed = parseJson(text, log.native());
      if (parsed.is_object() && parsed.get_object()["step"].is_int64())
        visit({std::move(parsed.get_object())});
    } catch (const Error &error) {
      warn("{}; the results leave that line out", error.what());
    }
  }
}

json::value figure(double value) { return std::isfinite(value) ? json::value(value) : nullptr; }

json::object describeEvaluation(double epochs, double loss, double seconds) {
  return {{"epoch", epochs}, {"eval_loss", figure(loss)}, {"eval_runtime", figure(seconds)}};
}

/// Of the steps in which a figure is finite, as in Trainer.
class Mean {
public:
  void add(const Line &step, std::string_view key) {
    if (std::isfinite(step[key]) && step["tokens"] > 0) {
      sum += step[key];
      ++count;
    }
  }

  json::value value() const { return count > 0 ? json::value(sum / count) : nullptr; }

private:
  double sum = 0, count = 0;
};

class History {
public:
  History(const fs::path &folder, const RunFacts &facts) : facts(facts) {
    totals.seconds = facts.seconds;
    forEachLine(folder / kMetricsName, [this](const Line &line) { addStep(line); });
    forEachLine(folder / kEvaluationsName, [this](const Line &line) { addEvaluation(line); });
  }

  json::object trainResults() const {
    double stepsPerSecond = static_cast<double>(totals.steps) / totals.seconds;
    return {{"epoch", facts.epochsAfter(facts.steps)},
            {"train_loss", wholeRun.value()},
            {"train_runtime", figure(totals.seconds)},
            {"train_samples_per_second",
             figure(stepsPerSecond * static_cast<double>(facts.rowsPerStep))},
            {"train_steps_per_second", figure(stepsPerSecond)}};
  }

  json::object state() const {
    json::array log;
    for (const auto &[step, entry] : entries)
      log.push_back(entry);
    log.push_back(atStep(trainResults(), facts.steps));

    double epochs = facts.epochsAfter(facts.steps);
    std::string checkpoint = facts.bestCheckpoint;
    return {{"epoch", epochs},
            {"global_step", facts.steps},
            {"max_steps", facts.plannedSteps},
            {"num_train_epochs",
             static_cast<int64_t>(std::ceil(facts.epochsAfter(facts.plannedSteps)))},
            {"best_metric", facts.best ? figure(facts.best->loss) : nullptr},
            {"best_global_step", facts.best ? json::value(facts.best->step) : nullptr},
            {"best_model_checkpoint", checkpoint.empty() ? nullptr : json::value(checkpoint)},
            {"train_batch_size", facts.microBatch},
            {"logging_steps", facts.loggingSteps},
            {"eval_steps", facts.evalSteps},
            {"save_steps", facts.saveSteps},
            {"log_history", std::move(log)}};
  }

  RunTotals totals;
  /// Of the last evaluation up to the saved model, or empty.
  json::object evalResults;

private:
  static json::object atStep(json::object entry, int64_t step) {
    entry["step"] = step;
    return entry;
  }

  void addStep(const Line &line) {
    ++totals.steps;
    if (line.step() <= facts.resumedStep)
      totals.seconds += line["seconds"];
    totals.tokens += line["tokens"];
    wholeRun.add(line, "loss");
    for (const json::key_value_pair &member : line.members)
      if (member.key() == "loss" || Rewards::isMetric(member.key()))
        sinceEntry[member.key()].add(line, member.key());

    int64_t step = line.step();
    if (facts.loggingSteps == 0 || step % facts.loggingSteps != 0)
      return;

    json::object entry{{"epoch", facts.epochsAfter(step)},
                       {"loss", nullptr},
                       {"grad_norm", figure(line["grad_norm"])},
                       {"learning_rate", figure(line["learning_rate"])}};
    for (const auto &[key, mean] : std::exchange(sinceEntry, {}))
      entry[key] = mean.value();
    entries.emplace(step, atStep(std::move(entry), step));
  }

  void addEvaluation(const Line &line) {
    json::object results =
        describeEvaluation(facts.epochsAfter(line.step()), line["eval_loss"], line["seconds"]);
    for (const auto &[key, value] : line.members)
      if (key.starts_with("eval_"))
        results.emplace(key, value);
    entries.emplace(line.step(), atStep(results, line.step()));
    if (!facts.endsWithBest || line.step() <= facts.best->step)
      evalResults = std::move(results);
  }

  const RunFacts &facts;
  Mean wholeRun;
  std::map<std::string, Mean> sinceEntry;
  /// By step. An evaluation comes after its step's own entry.
  std::multimap<int64_t, json::object> entries;
};

bool isOwn(const fs::path &path) {
  if (!fs::is_regular_file(path))
    return false;
  MappedFile file(path);
  return path.extension() == ".png" ? file.bytes().find(kPlotMark) != std::string_view::npos
                                    : file.bytes().starts_with(kOpening);
}

void setAsideForeign(const fs::path &folder, std::span<const char *const> names, bool overwrites) {
  std::vector<fs::path> foreign;
  for (const char *name : names)
    if (fs::path file = folder / name;
        fs::exists(file) && !isOwn(file) && !(overwrites && fs::is_regular_file(file)))
      foreign.push_back(file);

  if (!foreign.empty())
    warn("{}: the {} that zerocc did not write is now in {}", folder.string(),
         foreign.front().filename().string(), CheckpointFolder(folder).setAside(foreign).string());
}

} // namespace

RunTotals writeResults(const fs::path &folder, const RunFacts &facts) {
  History history(folder, facts);
  json::object all = history.trainResults();
  all.insert(history.evalResults.begin(), history.evalResults.end());

  for (const char *name : kPlotNames)
    if (isOwn(folder / name))
      fs::remove(folder / name); // an earlier run's
  if (facts.plots)
    setAsideForeign(folder, kPlotNames, facts.overwrites);

  setAsideForeign(folder, kResultNames, facts.overwrites);
  const json::object contents[] = {all, history.trainResults(), history.evalResults,
                                   history.state()};
  static_assert(std::size(contents) == std::size(kResultNames));

  for (size_t index = 0; index < std::size(contents); ++index) {
    if (contents[index].empty())
      fs::remove(folder / kResultNames[index]); // an earlier run's
    else
      writeFile(folder / kResultNames[index], json::serialize(contents[index]) + "\n");
  }
  return history.totals;
}

void writeEvaluationResults(const fs::path &folder, const Evaluation &evaluation, bool overwrites) {
  constexpr const char *kNames[] = {kAllResultsName, kEvalResultsName};
  setAsideForeign(folder, kNames, overwrites);

  // As in Trainer, the figures of the run that trained the model stay.
  json::object all{{"epoch", 0.0}};
  if (isOwn(folder / kAllResultsName))
    all = readJsonObject(folder / kAllResultsName);
  json::object results =
      describeEvaluation(Line{all}["epoch"], evaluation.loss, evaluation.seconds);
  for (const auto &[name, value] : evaluation.rewards.metrics("eval_"))
    results[name] = figure(value);
  for (const auto &[key, value] : results)
    all[key] = value;

  writeFile(folder / kAllResultsName, json::serialize(all) + "\n");
  writeFile(folder / kEvalResultsName, json::serialize(results) + "\n");
}

} // namespace zerocc::runtime
