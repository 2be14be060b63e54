// The reference pass, and KTO's estimate of the KL divergence.

#include "runtime/train/Preferences.h"

#include "runtime/base/Error.h"
#include "runtime/base/Format.h"
#include "runtime/formats/Mesh.h"
#include "runtime/launch/Vitals.h"

#include <fmt/core.h>

namespace zerocc::runtime {
namespace {

/// Prints a line at the start, at the end, and now and then between.
class Progress {
public:
  Progress(size_t total, bool prints) : total(total), prints(prints) { print(""); }

  void advance(double seconds) {
    constexpr double kSecondsBetweenLines = 10;
    ++done;
    taken += seconds;
    if (done == total) {
      print("  took " + formatClock(taken));
    } else if (taken >= printedAt + kSecondsBetweenLines) {
      double left = taken * static_cast<double>(total - done) / static_cast<double>(done);
      print(fmt::format("  {} left", formatClock(left)));
    }
  }

private:
  void print(std::string_view time) {
    printedAt = taken;
    if (prints)
      fmt::print("reference {}/{} batches{}\n", done, total, time);
    std::fflush(stdout);
  }

  size_t total, done = 0;
  bool prints;
  double taken = 0, printedAt = 0;
};

} // namespace

Preferences::Preferences(const Job &job, Feeder &feeder, const std::vector<Program> &evalPrograms,
                         int rank)
    : job(job), feeder(feeder), evalPrograms(evalPrograms), rank(rank) {
  if (!job.plan.training()->has_reference())
    return;

  // A run that ends within its first epoch does not need the rest of it.
  if (job.flags.trains) {
    DataPosition end = job.batches().position(job.steps);
    add(Use::Training, job.data, job.flags.shuffle, end.epoch == 0 ? end.row : job.data.size());
  }
  if (job.evalData)
    add(Use::Evaluation, *job.evalData, /*shuffle=*/false, job.evalData->size());
}

/// The batches are those that training starts with, so the two round alike.
void Preferences::add(Use use, const Dataset &data, bool shuffle, int64_t rowsReached) {
  const plan::Plan &plan = job.plan;
  rows.emplace(
      use, Rows{{data, *plan.training(), plan::batchRanks(plan), job.flags.seed, shuffle},
                {plan, job.referenceWeights(), data, job.checkpoint ? &*job.checkpoint : nullptr}});

  auto &[batches, references] = rows.at(use);
  for (int64_t index = 0; index * batches.globalRows() < rowsReached; ++index)
    for (bool mismatched : {false, true}) {
      if (mismatched && !looksAhead())
        continue;
      batches.select(index, mismatched);
      if (references.lacksAny(batches.answers()))
        missing.push_back({use, index, mismatched});
    }
}

void Preferences::issue(const Batches &batches) {
  feeder.issue(shortestFor(evalPrograms, batches.longestRow()), batches);
}

bool Preferences::computeReferences() {
  Progress progress(missing.size(), /*prints=*/rank == 0);
  size_t issued = 0, taken = 0;
  auto takeResults = [&](bool drain) {
    while (std::optional<Feeder::Result> result = feeder.take(drain)) {
      rows.at(missing[taken++].use).references.record(result->answers);
      progress.advance(result->seconds);
    }
  };

  for (; issued < missing.size() && !mustStop(); ++issued) {
    auto [use, index, mismatched] = missing[issued];
    Batches &batches = rows.at(use).batches;
    batches.select(index, mismatched);
    issue(batches);
    takeResults(/*drain=*/false);
  }
  takeResults(/*drain=*/true);

  bool isDone = issued == std::exchange(missing, {}).size();
  if (!isDone && rank == 0)
    warn("stopped by {} before the first step, so nothing is saved", stopSignalName());
  return isDone;
}

double Preferences::select(Batches &batches, int64_t step, Use use) {
  plan::PreferenceNumbers<float> numbers = job.flags.preferences.numbers;
  std::span<const float> references;
  if (rows.contains(use))
    references = rows.at(use).references.values();

  double seconds = 0;
  if (looksAhead()) {
    batches.select(step, /*mismatched=*/true);
    issue(batches);
    Feeder::Result result = feeder.take(/*drain=*/true).value();
    seconds = result.seconds;

    double ratios = 0, desirable = 0, count = static_cast<double>(result.answers.size());
    for (const ScoredAnswer &answer : result.answers) {
      ratios += answer.logProbability - references[answer.document];
      desirable += answer.sign > 0 ? 1 : 0;
    }
    numbers.kl = static_cast<float>(std::max(ratios / count, 0.0));
    numbers.desirableShare = static_cast<float>(desirable > 0 ? desirable / count : 1);
  }

  batches.select(step);
  batches.setLossInputs(references, numbers);
  return seconds;
}

void Preferences::save(ShardWriter &writer) const {
  // A run may evaluate on its training data.
  std::string_view saved;
  for (const auto &[use, set] : rows)
    if (std::exchange(saved, set.references.key) != set.references.key)
      set.references.save(writer);
}

} // namespace zerocc::runtime
