// Picks each step's rows, counts their targets, and writes them as the model's inputs.

#include "runtime/data/Batches.h"

#include "runtime/base/Error.h"
#include "runtime/data/Permutation.h"
#include "runtime/data/TensorRows.h"
#include "runtime/formats/TokenColumns.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <numeric>

namespace zerocc::runtime {
namespace {

using plan::InputKind;

/// Position i predicts label i + 1.
std::span<const int32_t> targetsOf(Dataset::Piece piece) {
  return piece.labels.subspan(piece.labels.empty() ? 0 : 1);
}

/// Trainer drops what does not give each rank a whole micro-batch. Under `--reproducible` the rows
/// may not depend on the number of ranks, so a whole step is asked for.
int64_t rowsToKeepTogether(const plan::Training &training, int batchRanks) {
  int64_t rounds = training.reproducible() ? training.accumulation() : 1;
  return training.micro_batch() * batchRanks * rounds;
}

} // namespace

Batches::Batches(const Dataset &data, const plan::Training &training, int batchRanks, uint64_t seed,
                 bool shuffle, const plan::Model *model, bool dropLast)
    : data(data), training(training), model(model), batchRanks(batchRanks),
      batchRows(training.micro_batch() * training.accumulation() * batchRanks),
      wholeRows(dropLast ? rowsToKeepTogether(training, batchRanks) : 1), seed(seed),
      shuffle(shuffle), rows(batchRows * plan::rowsPerExample(training.objective())),
      signs(rows.size()), targets(batchRows / training.micro_batch()) {
  if (dropLast && data.size() < wholeRows)
    fail("'--dataloader_drop_last' would drop all {} rows of the training or evaluation data, "
         "since it keeps only whole batches of {}; add rows, or lower the batch size",
         data.size(), wholeRows);
}

int64_t Batches::stepsFor(double epochs) const {
  auto whole = static_cast<int64_t>(std::ceil(epochs * static_cast<double>(stepsPerEpoch())));
  int64_t lastEpoch = whole / stepsPerEpoch(), lastSteps = whole % stepsPerEpoch();
  if (lastEpoch > origin.epoch)
    return firstStep + stepsOver(rowsFrom(origin.row)) +
           (lastEpoch - origin.epoch - 1) * stepsPerEpoch() + lastSteps;
  int64_t rowsLeft = lastEpoch < origin.epoch ? 0 : lastSteps * batchRows - origin.row;
  return firstStep + stepsOver(std::max<int64_t>(rowsLeft, 0));
}

void Batches::resume(int64_t resumed, DataPosition position) {
  firstStep = resumed;
  origin = rowsFrom(position.row) > 0 ? position : DataPosition{position.epoch + 1, 0};
}

DataPosition Batches::position(int64_t asked) const {
  int64_t taken = asked - firstStep, later = taken - stepsOver(rowsFrom(origin.row));
  if (later < 0)
    return {origin.epoch, origin.row + taken * batchRows};
  return {origin.epoch + 1 + later / stepsPerEpoch(), later % stepsPerEpoch() * batchRows};
}

void Batches::checkFiller(int64_t steps) const {
  std::string_view obstacle = model ? plan::text(model->filler_obstacle()) : "";
  if (obstacle.empty())
    return;

  // The epoch that a run resumes in may end otherwise than the later ones, which are all alike.
  int64_t epochEnd = firstStep;
  for (int64_t epochRows : {rowsFrom(origin.row), rowsFrom(0)}) {
    epochEnd += stepsOver(epochRows);
    if (int64_t rest = epochRows % training.micro_batch(); rest > 0 && epochEnd <= steps)
      fail("{}ends with a micro-batch of {} rows, and the model was exported for {}. Filler rows "
           "would change its loss, since {}\nGive --dataloader_drop_last, or a number of rows that "
           "the micro-batch divides",
           data.tensors() ? data.tensors()->path() + ": " : "the data ", rest,
           training.micro_batch(), obstacle);
  }
}

std::string Batches::describeMicroBatch(int64_t asked, int64_t microBatch) const {
  if (!data.tensors())
    return fmt::format("batch {} of the data", asked + 1);

  // A micro-batch past the end of the epoch has copies of the first one's rows.
  auto [epoch, start] = position(asked);
  int64_t real = std::min(batchRows, rowsFrom(start)), first = microBatch * training.micro_batch();
  first = first < real ? first : 0;
  std::vector<uint64_t> numbers;
  for (int64_t at = first; at < std::min(first + training.micro_batch(), real); ++at)
    numbers.push_back(rowAt({epoch, start + at}).first);
  return fmt::format("{}: in the micro-batch of rows {} (from 0)", data.tensors()->path(),
                     fmt::join(numbers, ", "));
}

Dataset::Row Batches::rowAt(DataPosition at) const {
  uint64_t order = hashSeed(seed, SeedUse::Shuffle, at.epoch, 0);
  return data.row(shuffle ? static_cast<int64_t>(permute(at.row, data.size(), order)) : at.row);
}

void Batches::select(int64_t selected, bool mismatched) {
  data.checkUnchanged();
  data.releasePages();
  step = selected;
  auto [epoch, start] = position(step);
  realRows = std::min(batchRows, rowsFrom(start));
  std::ranges::fill(rows, Dataset::Row());
  std::ranges::fill(signs, 0);

  for (int64_t at = 0, next = 0; at < realRows; ++at) {
    Dataset::Row example = rowAt({epoch, start + at});
    auto takeSide = [&](uint64_t side, bool isPreferred) {
      signs[next] = isPreferred ? 1 : -1;
      rows[next++] = {example.first + side, example.first + side + 1};
    };

    if (plan::learnsPairs(training.objective())) {
      takeSide(0, true);
      takeSide(1, false);
    } else if (training.objective() == plan::Objective::Kto) {
      takeSide(mismatched ? 1 : 0, data.isDesirable(example));
    } else {
      rows[next++] = example;
    }
  }

  std::ranges::fill(targets, 0);
  for (int64_t at = 0; at < std::ssize(rows) && !data.tensors(); ++at)
    targets[at / plan::rowsInMicroBatch(training)] += countTargets(rows[at]);
}

std::vector<Answer> Batches::answers() const {
  std::vector<Answer> all;
  for (size_t at = 0; at < rows.size() && plan::learnsPreferences(training.objective()); ++at) {
    bool scoresAll = training.objective() == plan::Objective::Rm;
    all.push_back(
        {rows[at].first, signs[at], scoresAll ? data.length(rows[at]) : countTargets(rows[at])});
  }
  return all;
}

void Batches::setLossInputs(std::span<const float> byDocument,
                            const plan::PreferenceNumbers<float> &ofStep) {
  references = byDocument;
  numbers = ofStep;
}

int64_t Batches::mostLabels() const { return std::ranges::max(targets); }

int64_t Batches::longestRow() const {
  int64_t longest = 0;
  for (const Dataset::Row &row : rows)
    longest = std::max(longest, data.length(row));
  return longest;
}

int64_t Batches::countTargets(const Dataset::Row &row) const {
  int64_t count = 0;
  for (Dataset::Piece piece : data.pieces(row)) {
    std::span<const int32_t> labels = targetsOf(piece);
    // Text ignores no label, so a rank need not read the rows of the others.
    bool isText = piece.labels.data() == piece.ids.data();
    count += std::ssize(labels) - (isText ? 0 : std::ranges::count(labels, kIgnoredLabel));
  }
  return count;
}

/// It only scales the gradients on their way: the device divides by the count that it finds.
float Batches::expectedCount() const {
  if (plan::learnsPreferences(training.objective()))
    return static_cast<float>(realRows);

  double count = data.tensors() ? static_cast<double>(realRows) * model->count_per_row()
                                : std::reduce(targets.begin(), targets.end(), 0.0);
  return static_cast<float>(std::max(count, 1.0));
}

int64_t Batches::realRowsOf(int64_t microBatch) const {
  int64_t microRows = training.micro_batch();
  return std::clamp<int64_t>(realRows - microBatch * microRows, 0, microRows);
}

void Batches::write(InputKind kind, int batchIndex, std::byte *out, int64_t rowLength,
                    size_t column) const {
  auto *floats = reinterpret_cast<float *>(out);
  int64_t examples = training.micro_batch(), microRows = plan::rowsInMicroBatch(training);
  if (kind == InputKind::ExpectedCount) {
    *floats = expectedCount();
    return;
  }
  if (kind == InputKind::Shares) {
    for (int64_t local = 0; local < training.accumulation(); ++local)
      floats[local] = static_cast<float>(realRowsOf(local * batchRanks + batchIndex)) /
                      static_cast<float>(examples);
    return;
  }
  if (kind == InputKind::MeanCount) {
    int64_t filled = (realRows + examples - 1) / examples;
    std::fill_n(floats, training.accumulation(), expectedCount() / static_cast<float>(filled));
    return;
  }
  if (kind == InputKind::Numbers) {
    std::fill_n(reinterpret_cast<plan::PreferenceNumbers<float> *>(out), training.accumulation(),
                numbers);
    return;
  }

  size_t width = kind == InputKind::Lengths   ? 1
                 : kind == InputKind::Answers ? 2
                 : kind == InputKind::Column  ? plan::elementCount(*model->columns()->Get(column))
                 : kind == InputKind::RowKeys ? sizeof(uint64_t) / sizeof(int32_t)
                                              : rowLength;
  for (int64_t local = 0; local < training.accumulation() * microRows; ++local) {
    int64_t indexInBatch =
        (local / microRows * batchRanks + batchIndex) * microRows + local % microRows;
    std::span row(reinterpret_cast<int32_t *>(out) + local * width, width);
    if (kind == InputKind::Column)
      writeColumn(column, indexInBatch, row);
    else
      writeRow(kind, indexInBatch, row);
  }

  // No step may take what was read from a file in the middle of a change.
  data.checkUnchanged();
}

/// No row is known to be harmless to an imported model, so a micro-batch is filled up with its own
/// rows, or with the step's first. The shares keep those from counting.
void Batches::writeColumn(size_t index, int64_t indexInBatch, std::span<int32_t> out) const {
  const plan::Column &column = *model->columns()->Get(index);
  int64_t place = indexInBatch % training.micro_batch();
  int64_t real = realRowsOf(indexInBatch / training.micro_batch());
  Dataset::Row row = rows[real > 0 ? indexInBatch - place + place % real : place % realRows];
  if (data.tensors())
    data.tensors()->read(index, static_cast<int64_t>(row.first),
                         std::as_writable_bytes(out).data());
  else
    writeTokens(column, row, out);
}

void Batches::writeTokens(const plan::Column &column, Dataset::Row row,
                          std::span<int32_t> out) const {
  using enum TokenColumn;
  TokenColumn kind = tokenColumnNamed(plan::text(column.name())).value();
  if (kind == PositionIds)
    std::iota(out.begin(), out.end(), 0);
  else
    std::ranges::fill(out, kind == Labels ? column.ignored() : 0);

  auto next = out.begin();
  for (Dataset::Piece piece : data.pieces(row)) {
    auto end = next + std::ssize(piece.ids);
    if (kind == InputIds)
      std::ranges::copy(piece.ids, next);
    else if (kind == AttentionMask)
      std::fill(next, end, 1);
    else if (kind == PositionIds)
      std::iota(next, end, 0);
    else // The model shifts the labels. No piece is predicted from the one before it.
      for (size_t at = next == out.begin() ? 0 : 1; at < piece.labels.size(); ++at)
        next[at] = piece.labels[at] == kIgnoredLabel ? column.ignored() : piece.labels[at];
    next = end;
  }
}

void Batches::writeRow(InputKind kind, int64_t indexInBatch, std::span<int32_t> out) const {
  if (kind == InputKind::RowKeys) {
    uint64_t key = hashSeed(seed, SeedUse::Dropout, step, indexInBatch);
    std::memcpy(out.data(), &key, sizeof key);
    return;
  }
  if (kind == InputKind::Answers) {
    float sign = signs[indexInBatch];
    bool hasReference = sign != 0 && !references.empty();
    const float answer[] = {hasReference ? references[rows[indexInBatch].first] : 0, sign};
    std::memcpy(out.data(), answer, sizeof answer);
    return;
  }
  if (kind == InputKind::Lengths) {
    out[0] = static_cast<int32_t>(data.length(rows[indexInBatch]));
    return;
  }

  if (kind == InputKind::Positions)
    std::iota(out.begin(), out.end(), 0);
  else
    std::ranges::fill(out, kind == InputKind::Targets ? kIgnoredLabel : 0);

  auto next = out.begin();
  int32_t segment = 0;
  for (Dataset::Piece piece : data.pieces(rows[indexInBatch])) {
    auto end = next + std::ssize(piece.ids);
    if (kind == InputKind::InputIds)
      std::ranges::copy(piece.ids, next);
    else if (kind == InputKind::Targets)
      std::ranges::copy(targetsOf(piece), next);
    else if (kind == InputKind::Positions)
      std::iota(next, end, 0);
    else
      std::fill(next, end, training.neat_packing() ? segment++ : 0);
    next = end;
  }
  // Padding is a segment of its own, so that no token sees it even without a causal mask.
  if (kind == InputKind::Segments)
    std::fill(next, out.end(), std::max(segment, 1));
}

} // namespace zerocc::runtime
