// Reads, checks, mixes and packs data into rows, and holds some out for evaluation.

#include "runtime/data/Dataset.h"

#include "runtime/base/Error.h"
#include "runtime/base/Sweep.h"
#include "runtime/data/Permutation.h"
#include "runtime/data/Spool.h"
#include "runtime/data/TensorRows.h"
#include "runtime/formats/TokenDescription.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace zerocc::runtime {
namespace {

constexpr std::string_view kTextExtensions[] = {".txt", ".json", ".jsonl",
                                                ".csv", ".tsv",  ".parquet"};

Documents readFile(const std::filesystem::path &path, DataShape shape, const Tokenize &tokenize,
                   const DataOptions &options) {
  // The tool has taken `maxSamples` already.
  if (needsTokenizing(path))
    return readTokenFile(tokenize(path), path, INT64_MAX);

  MappedFile file(path);
  if (isTokenFile(file))
    return readTokenFile(path, path, options.maxSamples);
  if (lowerExtension(path) == ".jsonl")
    return readTokenRows(file, path, shape, options.maxSamples, options.scratchFolder);
  fail("{}: is not {} or a token file from zerocc-tokenize; convert or rename it", path.string(),
       fmt::join(kTextExtensions, ", "));
}

} // namespace

bool needsTokenizing(const std::filesystem::path &path) {
  if (std::filesystem::is_directory(path))
    return true;

  MappedFile file(path);
  std::string extension = lowerExtension(path);
  return !isTokenFile(file) && !(extension == ".jsonl" && holdsTokenRows(file)) &&
         std::ranges::count(kTextExtensions, extension) > 0;
}

void DataShape::failOutside(std::string_view place, std::string_view token) const {
  fail("{}: {} is outside the model's vocabulary of {}; tokenise the data with this model's "
       "tokenizer",
       place, token, vocabulary);
}

void Dataset::mix(uint64_t value) { digest = hashSeed(digest, SeedUse::Fingerprint, value, 0); }

/// Checks and hashes in one pass, since the data may be larger than the system's file cache.
template <typename T, typename Check>
void Dataset::scan(std::span<const T> values, const Check &check) {
  constexpr size_t kChunk = 1 << 14;
  Sweep sweep(values);
  for (size_t first = 0; first < values.size(); first += kChunk) {
    sweep.reach(first);
    std::span<const T> chunk = values.subspan(first, std::min(kChunk, values.size() - first));
    check(chunk);
    mix(hashName({reinterpret_cast<const char *>(chunk.data()), chunk.size_bytes()}));
  }
}

Dataset::Dataset(const std::filesystem::path &path, DataShape shape, const Tokenize &tokenize,
                 const DataOptions &options)
    : Dataset(readFile(path, shape, tokenize, options), path, shape, options) {}

Dataset::Dataset(Documents source, std::string sourceName, DataShape shape,
                 const DataOptions &options)
    : documents(std::move(source)), name(std::move(sourceName)), options(options),
      rowLength(shape.rowLength),
      packed(options.neat || options.packing.value_or(documents.isText)), neat(options.neat) {
  if (documents.ends.empty())
    fail("{}: holds no rows; add some, or name another file", name);
  checkKindOfExamples();
  checkTokens(shape, false);
  if (!documents.isText)
    checkTokens(shape, true);
  scan(documents.ends, [](std::span<const uint64_t>) {});
  mix(packed ? 2 * rowLength + neat : 0);

  if (plan::learnsPreferences(options.objective)) {
    documentsPerRow = plan::learnsPairs(options.objective) ? 2 : 3;
    checkPreferences();
    mix(documentsPerRow);
    rows = allRows = std::ssize(documents.ends) / documentsPerRow;
    return;
  }
  if (packed && documents.isText) {
    rows = allRows = std::ssize(documents.ids) / rowLength;
    if (rows == 0)
      fail("{}: its {} tokens do not fill one row of {}; add text, or compile with a smaller "
           "--cutoff_len",
           name, documents.ids.size(), rowLength);
    return;
  }
  checkLengths();
  if (packed)
    packExamples();
  rows = allRows = std::ssize(packed ? memberEnds : documents.ends);
}

Dataset::Dataset(std::shared_ptr<const TensorRows> tensors, std::string sourceName)
    : tensorRows(std::move(tensors)), name(std::move(sourceName)),
      digest(tensorRows->fingerprint()), allRows(tensorRows->size()), rows(allRows) {}

void Dataset::checkTokens(DataShape shape, bool asLabels) {
  std::span<const int32_t> tokens = asLabels ? documents.labels : documents.ids;
  auto isBad = [=](int32_t token) { return !shape.allows(token, asLabels); };
  scan(tokens, [&](std::span<const int32_t> chunk) {
    // Unlike a search, counting is vectorised.
    if (std::ranges::count_if(chunk, isBad) == 0)
      return;
    const int32_t *bad = &*std::ranges::find_if(chunk, isBad);
    uint64_t position = bad - tokens.data();
    auto index = std::ranges::upper_bound(documents.ends, position) - documents.ends.begin();
    shape.failOutside(name, fmt::format("{} {} at position {} of document {}",
                                        asLabels ? "label" : "token", *bad,
                                        position - documents.start(index) + 1, index + 1));
  });
}

void Dataset::checkKindOfExamples() const {
  TokenDescription described(documents.description, name);
  const std::string &held = described.examples;
  std::string_view wanted = plan::learnsPairs(options.objective)         ? "pairs"
                            : plan::learnsPreferences(options.objective) ? "feedback"
                                                                         : "";
  std::string_view stage = plan::stageName(options.objective);
  if (held == wanted && !described.stage.empty() && described.stage != stage)
    fail("{}: was tokenised for '--stage' {}, whose rows end otherwise than those of {}; tokenise "
         "the data again with --stage {}",
         name, described.stage, stage, stage);
  if (held == wanted)
    return;

  if (!held.empty())
    fail("{}: holds {}, but '--stage' is {}; give --stage {}", name,
         held == "pairs" ? "pairs of a chosen and a rejected answer" : "answers with tags",
         stage.empty() ? "not given" : stage, held == "pairs" ? "dpo or rm" : "kto");
  fail("{}: holds plain rows of tokens, and '--stage' {} needs {}; give those, or tokenise "
       "text with that stage",
       name, stage,
       wanted == "pairs" ? "'chosen_input_ids' and 'rejected_input_ids'"
                         : "'kl_input_ids' and 'kto_tags' too");
}

/// The tool has cut the examples and left out those with no target, unless it had other flags.
void Dataset::checkPreferences() const {
  if (documents.isText || documents.ends.size() % documentsPerRow != 0)
    fail("{}: the token file is cut short or damaged; tokenise the data again", name);

  Sweep ends(documents.ends);
  Sweep labelled(documents.labels);
  for (size_t index = 0; index < documents.ends.size(); ends.reach(++index)) {
    labelled.reach(documents.start(index));
    bool isScored = options.objective == plan::Objective::Dpo ||
                    (options.objective == plan::Objective::Kto && index % documentsPerRow == 0);
    auto targets = document(index).labels | std::views::drop(1);
    auto isTarget = [](int32_t label) { return label != kIgnoredLabel; };

    if (std::cmp_greater(documents.length(index), rowLength))
      fail("{}: example {} has {} tokens, and rows hold {}; tokenise the data again with that "
           "--cutoff_len",
           name, index / documentsPerRow + 1, documents.length(index), rowLength);
    if (documents.length(index) == 0 || (isScored && std::ranges::none_of(targets, isTarget)))
      fail("{}: example {} has an answer with no target; tokenise the data again with --stage {}",
           name, index / documentsPerRow + 1, plan::stageName(options.objective));
  }
}

void Dataset::checkLengths() {
  Sweep ends(documents.ends);
  Sweep labelled(documents.labels);
  int64_t cut = 0;
  bool anyTarget = false;
  for (size_t index = 0; index < documents.ends.size(); ends.reach(++index)) {
    std::span<const int32_t> labels = document(index).labels;
    cut += labels.size() < documents.length(index);
    for (size_t position = 1; position < labels.size() && !anyTarget; ++position)
      anyTarget = labels[position] != kIgnoredLabel;
    if (!anyTarget)
      labelled.reach(documents.ends[index]);
  }
  if (cut > 0) {
    warn("{}: {} of {} documents are cut to {} tokens; to keep them whole, compile with a larger "
         "--cutoff_len",
         name, cut, documents.ends.size(), rowLength);
    mix(rowLength);
  }
  if (!anyTarget)
    fail("{}: no row has a label after its first token and within {} tokens, so there is nothing "
         "to predict; check 'labels' and --cutoff_len",
         name, rowLength);
}

/// As in LLaMA-Factory, a row takes the longest example of its group that still fits, and of equals
/// the last, until none does.
void Dataset::packExamples() {
  auto spools = std::make_shared<std::pair<Spool<uint64_t>, Spool<uint64_t>>>(
      options.scratchFolder, options.scratchFolder);
  auto &[chosen, ends] = *spools;
  Sweep sweep(documents.ends);
  for (size_t next = 0; next < documents.ends.size(); sweep.reach(next)) {
    std::multimap<int64_t, uint64_t> waiting;
    while (next < documents.ends.size() && std::ssize(waiting) < options.packingGroup) {
      waiting.emplace(std::ssize(document(next).ids), next);
      ++next;
    }
    while (!waiting.empty()) {
      int64_t room = rowLength;
      for (auto fit = waiting.end(); fit != waiting.begin(); fit = waiting.upper_bound(room)) {
        auto taken = waiting.extract(std::prev(fit));
        room -= taken.key();
        chosen.append(taken.mapped());
      }
      ends.append(chosen.size());
    }
  }
  members = chosen.finish();
  memberEnds = ends.finish();
  packingStorage = spools;
  mix(options.packingGroup);
}

Dataset::Piece Dataset::stretch(uint64_t start, uint64_t length) const {
  return {documents.ids.subspan(start, length), documents.labels.subspan(start, length)};
}

Dataset::Piece Dataset::document(size_t index) const {
  return stretch(documents.start(index), std::min<uint64_t>(documents.length(index), rowLength));
}

Dataset::Piece Dataset::piece(Row row, uint64_t index) const {
  if (!packed || !documents.isText)
    return document(packed ? members[index] : index);
  if (!neat)
    return stretch(row.start, rowLength);
  uint64_t start = std::max(row.start, documents.start(index));
  return stretch(start, std::min(row.start + rowLength, documents.ends[index]) - start);
}

Dataset::Row Dataset::row(int64_t index) const {
  uint64_t at = splitKey ? permute(firstRow + index, allRows, *splitKey) : index;
  if (!packed)
    return {at * documentsPerRow, tensorRows ? at : (at + 1) * documentsPerRow};
  if (!documents.isText)
    return {at == 0 ? 0 : memberEnds[at - 1], memberEnds[at]};
  uint64_t start = at * rowLength;
  if (!neat)
    return {0, 1, start};
  auto holderOf = [&](uint64_t token) -> uint64_t {
    return std::ranges::upper_bound(documents.ends, token) - documents.ends.begin();
  };
  return {holderOf(start), holderOf(start + rowLength - 1) + 1, start};
}

int64_t Dataset::length(Row row) const {
  int64_t tokens = 0;
  for (Piece piece : pieces(row))
    tokens += std::ssize(piece.ids);
  return tokens;
}

void Dataset::releasePages() const {
  if (tensorRows)
    tensorRows->releasePages();
  for (std::span<const int32_t> tokens : {documents.ids, documents.labels})
    runtime::releasePages(tokens);
  for (std::span<const uint64_t> indices : {documents.ends, members, memberEnds})
    runtime::releasePages(indices);
}

void Dataset::checkUnchanged() const {
  if (tensorRows)
    tensorRows->checkUnchanged();
  if (documents.file)
    documents.file->checkUnchanged();
}

int64_t Dataset::countHeldOut(double amount, int64_t available) const {
  auto total = static_cast<double>(available);
  double count = amount < 1 ? std::ceil(amount * total) : std::floor(amount);
  if (count >= total)
    fail("'--val_size' is {}, which leaves none of the {} rows of {} to train on; lower it", amount,
         available, name);
  return static_cast<int64_t>(count);
}

Dataset Dataset::holdOut(double amount, uint64_t seed) {
  uint64_t key = hashSeed(seed, SeedUse::HoldOut, 0, 0);
  if (!documents.origins.empty()) {
    int64_t count = countHeldOut(amount, countOrigins(documents));
    DocumentSplit split = splitByOrigin(documents, count, key, options.scratchFolder);
    checkUnchanged();

    DataShape checked{rowLength, 0};
    Dataset held(std::move(split.held), name + " (what '--val_size' holds out)", checked, options);
    *this = Dataset(std::move(split.rest), name, checked, options);
    return held;
  }

  int64_t count = countHeldOut(amount, rows);
  splitKey = key;
  mix(key + count);
  Dataset held = *this;
  firstRow = held.rows = count;
  rows -= count;
  return held;
}

} // namespace zerocc::runtime
