// Deals a dataset into batches, and tracks how far a run has read.

#ifndef ZEROCC_RUNTIME_DATA_BATCHES_H
#define ZEROCC_RUNTIME_DATA_BATCHES_H

#include "runtime/data/Dataset.h"
#include "runtime/formats/Plan.h"

namespace zerocc::runtime {

/// How far a run has read, whatever its layout and its batch size.
struct DataPosition {
  /// `row` counts in that epoch's order.
  int64_t epoch = 0, row = 0;

  bool operator==(const DataPosition &) const = default;
};

/// One row that a model which learns preferences runs.
struct Answer {
  /// Its number among the data's documents.
  uint64_t document = 0;
  /// 1 if it is chosen or desirable, -1 if not, and 0 for filler.
  float sign = 0;
  /// Those that are scored: its targets, or for a reward model all.
  int64_t tokens = 0;
};

/// Deals a dataset into global batches, and lays out one rank's part of each. Which rows a step
/// gets, and their keys, depend on the seed and the size of the global batch but not on the layout.
/// Steps count from 0.
class Batches {
public:
  /// `batchRanks` and `batchIndex` are those of runtime/formats/Mesh.h.
  /// Only a model with columns need be given. `dropLast` is Trainer's `dataloader_drop_last`.
  Batches(const Dataset &data, const plan::Training &training, int batchRanks, uint64_t seed,
          bool shuffle, const plan::Model *model = nullptr, bool dropLast = false);

  int64_t globalRows() const { return batchRows; }
  /// A short last batch is a step too.
  int64_t stepsPerEpoch() const { return stepsOver(rowsFrom(0)); }
  /// The length of a run of `epochs`, with the steps before it resumed.
  int64_t stepsFor(double epochs) const;

  /// Makes `step` start at `position`. Earlier steps can then not be asked for.
  void resume(int64_t step, DataPosition position);
  /// Where `step` starts.
  DataPosition position(int64_t step) const;

  /// Refuses a run of `steps` that would have to fill up a micro-batch, if the model cannot leave
  /// filler out of its loss.
  void checkFiller(int64_t steps) const;
  /// The rows of one of a step's micro-batches, for a message.
  std::string describeMicroBatch(int64_t step, int64_t microBatch) const;

  /// Chooses the rows of a step. Of KTO's examples, the model may get the `mismatched` rows.
  void select(int64_t step, bool mismatched = false);
  /// With preferences: all rows of the selected global batch, in order.
  std::vector<Answer> answers() const;
  const plan::PreferenceNumbers<float> &lossNumbers() const { return numbers; }
  /// Gives the inputs of a preference loss. `references` are by document, and must outlive `write`.
  void setLossInputs(std::span<const float> references,
                     const plan::PreferenceNumbers<float> &numbers);
  /// In tokens, of the selected global batch, and so the same on all ranks.
  int64_t longestRow() const;
  /// The labels in the fullest micro-batch of the selected global batch.
  int64_t mostLabels() const;
  /// Writes an input of the selected step, with its rows padded to `rowLength`.
  void write(plan::InputKind kind, int batchIndex, std::byte *out, int64_t rowLength,
             size_t column = 0) const;

private:
  int64_t stepsOver(int64_t rows) const { return (rows + batchRows - 1) / batchRows; }
  /// How many rows an epoch has left for training, from `row` on.
  int64_t rowsFrom(int64_t row) const { return (data.size() - row) / wholeRows * wholeRows; }
  Dataset::Row rowAt(DataPosition at) const;
  int64_t countTargets(const Dataset::Row &row) const;
  float expectedCount() const;
  /// The rows of one of the global batch's micro-batches that lie before the end of the epoch.
  int64_t realRowsOf(int64_t microBatch) const;
  void writeColumn(size_t index, int64_t indexInBatch, std::span<int32_t> out) const;
  void writeTokens(const plan::Column &column, Dataset::Row row, std::span<int32_t> out) const;
  void writeRow(plan::InputKind kind, int64_t indexInBatch, std::span<int32_t> out) const;

  const Dataset &data;
  const plan::Training &training;
  const plan::Model *model;
  int batchRanks;
  int64_t batchRows;
  /// An epoch ends when fewer rows than this are left.
  int64_t wholeRows;
  uint64_t seed;
  bool shuffle;

  int64_t firstStep = 0;
  DataPosition origin;

  int64_t step = 0, realRows = 0;
  /// What the model runs: each example, or each side of one. Those after the real ones, past the
  /// end of the epoch, are empty.
  std::vector<Dataset::Row> rows;
  /// Of each of those, as in `Answer`.
  std::vector<float> signs;
  /// The targets in each of their micro-batches.
  std::vector<int64_t> targets;

  std::span<const float> references;
  plan::PreferenceNumbers<float> numbers{};
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_BATCHES_H
