// The forward passes that preference training runs beside its steps.

#ifndef ZEROCC_RUNTIME_TRAIN_PREFERENCES_H
#define ZEROCC_RUNTIME_TRAIN_PREFERENCES_H

#include "runtime/train/Feeder.h"
#include "runtime/train/Job.h"

namespace zerocc::runtime {

/// Gives a preference loss its inputs, by running `eval`: once with the reference's weights, and
/// for KTO before each batch. It does nothing for other losses. Every rank makes the same calls.
class Preferences {
public:
  enum class Use { Training, Evaluation };

  /// `evalPrograms` may be filled later.
  Preferences(const Job &job, Feeder &feeder, const std::vector<Program> &evalPrograms, int rank);

  /// Whether the run will reach a row of which no checkpoint has the reference's result.
  bool lacksReferences() const { return !missing.empty(); }
  /// Runs those rows on the weights that are loaded. Returns false if a signal stopped it.
  bool computeReferences();

  /// Whether `select` runs the model, so that no result may be pending.
  bool looksAhead() const { return job.plan.training()->objective() == plan::Objective::Kto; }
  /// Selects a batch, with all its inputs. Returns the device's time for that.
  double select(Batches &batches, int64_t step, Use use);

  /// Adds the reference's results to a checkpoint.
  void save(ShardWriter &writer) const;

private:
  /// A data set, in the batches of its first epoch.
  struct Rows {
    Batches batches;
    ReferenceTable references;
  };
  struct MissingBatch {
    Use use;
    int64_t index;
    bool mismatched;
  };

  void add(Use use, const Dataset &data, bool shuffle, int64_t rowsReached);
  void issue(const Batches &batches);

  const Job &job;
  Feeder &feeder;
  const std::vector<Program> &evalPrograms;
  int rank;

  std::map<Use, Rows> rows;
  std::vector<MissingBatch> missing;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_PREFERENCES_H
