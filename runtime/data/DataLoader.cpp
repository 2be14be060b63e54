// Loads tokens or tensors, and refuses data that the model would learn wrongly from.

#include "runtime/data/DataLoader.h"

#include "runtime/base/Error.h"
#include "runtime/data/TensorRows.h"
#include "runtime/formats/TokenColumns.h"
#include "runtime/formats/TokenDescription.h"

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

/// An exported model that is told of no padding would learn to predict it.
void checkUnpadded(const Dataset &rows, const std::string &name, const plan::Plan &plan) {
  for (const plan::Column *column : plan::items(plan.model()->columns()))
    if (auto kind = tokenColumnNamed(plan::text(column->name()));
        kind == TokenColumn::Labels || kind == TokenColumn::AttentionMask)
      return;
  for (int64_t index = 0; index < rows.size(); ++index) {
    Dataset::Row row = rows.row(index);
    bool masksLabels = std::ranges::any_of(rows.pieces(row), [](Dataset::Piece piece) {
      return !std::ranges::equal(piece.ids, piece.labels);
    });
    if (masksLabels || rows.length(row) < plan.training()->row_length())
      fail("{}: row {} is shorter than {} tokens or has labels of its own, and the model takes no "
           "'labels'; export it with that input, or give whole rows of text",
           name, index + 1, plan.training()->row_length());
  }
}

/// A model that shifts its labels, to predict the next token, has no use for the first.
void refuseCopying(const Dataset &rows, const std::string &name, const plan::Model &model) {
  bool usesFirstLabel = std::ranges::any_of(plan::items(model.columns()), [](const auto *column) {
    return tokenColumnNamed(plan::text(column->name())) == TokenColumn::Labels &&
           !plan::items(column->bounds()).empty() && column->bounds()->Get(0)->most() < INT32_MAX;
  });
  auto showsItsLabels = [](Dataset::Piece piece) {
    return std::ranges::equal(piece.ids, piece.labels,
                              [](int32_t id, int32_t label) { return label < 0 || label == id; });
  };
  constexpr int64_t kRowsToTry = 100;
  for (int64_t index = 0; usesFirstLabel && index < std::min(rows.size(), kRowsToTry); ++index)
    if (!std::ranges::all_of(rows.pieces(rows.row(index)), showsItsLabels))
      return;
  if (usesFirstLabel)
    fail("{}: each label is the token in its place, and the model does not shift its labels, so it "
         "will learn to copy; mask or shift the tokens yourself, and give a .safetensors file",
         name);
}

} // namespace

DataLoader::DataLoader(const plan::Plan &plan, const RunFlags &flags, const fs::path &modelFolder,
                       fs::path scratchFolder)
    : plan(plan), flags(flags), scratchFolder(std::move(scratchFolder)),
      shape{plan.training()->row_length(), plan.model()->vocabulary()},
      tokenizer{flags.dataFlags,
                shape,
                modelFolder,
                plan::text(plan.model()->adapter_path()),
                plan::text(plan.tools_path()),
                addedTokensOf(*plan.model())} {}

Dataset DataLoader::load(Use use) {
  const std::string &file = use == Use::Training ? flags.data : flags.evalData;
  const std::string &datasets =
      use == Use::Training ? flags.dataFlags.dataset : flags.dataFlags.evalDataset;
  const plan::Model &model = *plan.model();
  if (plan::items(model.columns()).empty())
    return loadTokens(file, datasets, use);
  if (lowerExtension(file) == ".safetensors")
    return loadTensors(file);
  const std::string &name = file.empty() ? datasets : file;
  for (const plan::Column *column : plan::items(model.columns()))
    if (!tokenColumnNamed(plan::text(column->name())) || column->type() != plan::DType::I32 ||
        plan::elementCount(*column) != shape.rowLength || shape.vocabulary == 0)
      fail(
          "{}: is not a .safetensors file; save one with a tensor for each input of the model: {}. "
          "Rows of tokens feed only a model that takes 'input_ids', and 'labels' of the same shape",
          name, listColumns(model));
  Dataset rows = loadTokens(file, datasets, use);
  checkUnpadded(rows, name, plan);
  refuseCopying(rows, name, model);
  return rows;
}

Dataset DataLoader::loadTensors(const std::string &file) const {
  const DataFlags &data = flags.dataFlags;
  std::vector<std::string> words = formatWords(data);
  if (data.packing == true)
    words.emplace_back("--packing");
  for (const std::string &word : words)
    warn("{}: holds tensors, so '{}' has no effect on it", file, word.substr(0, word.find('=')));
  return {std::make_shared<TensorRows>(file, *plan.model(), data.maxSamples.value_or(INT64_MAX)),
          file};
}

Dataset DataLoader::loadTokens(const std::string &file, const std::string &datasets, Use use) {
  const DataFlags &data = flags.dataFlags;
  DataOptions options{.packing = data.packing,
                      .neat = plan.training()->neat_packing(),
                      .packingGroup = data.packingGroup,
                      .maxSamples = data.maxSamples.value_or(INT64_MAX),
                      .scratchFolder = scratchFolder,
                      .objective = data.objective};
  if (file.empty()) {
    // An evaluation counts each row once.
    auto mixSeed = use == Use::Training ? std::optional(flags.seed) : std::nullopt;
    return {readTokenFile(tokenizer.tokenizeDatasets(datasets, mixSeed), datasets, INT64_MAX),
            datasets, shape, options};
  }

  Dataset rows(
      file, shape, [&](const fs::path &path) { return tokenizer.tokenize(path); }, options);
  if (needsTokenizing(file))
    return rows;

  TokenDescription(rows.description(), file).checkTokenizer(tokenizer.folder(), tokenizer.added);
  for (const std::string &word : formatWords(data))
    warn("{}: holds tokens already, so '{}' has no effect on it", file,
         word.substr(0, word.find('=')));
  return rows;
}

Dataset DataLoader::training() {
  return load(readsTrainingData(flags) ? Use::Training : Use::Evaluation);
}

std::optional<Dataset> DataLoader::evaluation(Dataset &training) {
  if (flags.dataFlags.valSize > 0)
    return training.holdOut(flags.dataFlags.valSize, flags.seed);
  if (!evaluates(flags))
    return std::nullopt;
  return readsTrainingData(flags) ? load(Use::Evaluation) : training;
}

} // namespace zerocc::runtime
