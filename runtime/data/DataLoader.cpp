#include "runtime/data/DataLoader.h"

#include "runtime/data/PythonTool.h"
#include "runtime/data/TensorRows.h"
#include "runtime/data/TokenColumns.h"
#include "runtime/support/Error.h"

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

/// The flags that decide which tokens a row becomes, and that only the tool can follow.
std::vector<std::string> formatWords(const DataFlags &flags) {
  std::vector<std::string> words;
  if (!flags.chatTemplate.empty())
    words.push_back("--template=" + flags.chatTemplate);
  if (flags.defaultSystem)
    words.push_back("--default_system=" + *flags.defaultSystem);
  if (flags.enableThinking)
    words.push_back(fmt::format("--enable_thinking={}", *flags.enableThinking));
  if (flags.trainOnPrompt)
    words.emplace_back("--train_on_prompt");
  if (flags.maskHistory)
    words.emplace_back("--mask_history");
  return words;
}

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
void warnOfCopying(const Dataset &rows, const std::string &name, const plan::Model &model) {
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
    warn("{}: each label is the token in its place, and the model does not shift its labels, so it "
         "will learn to copy; mask or shift the tokens yourself, and give a .safetensors file",
         name);
}

} // namespace

DataLoader::DataLoader(const plan::Plan &plan, const RunFlags &flags, fs::path modelFolder,
                       fs::path scratchFolder)
    : plan(plan), flags(flags), modelFolder(std::move(modelFolder)),
      scratchFolder(std::move(scratchFolder)),
      shape{plan.training()->row_length(), plan.model()->vocabulary()} {}

std::unique_ptr<MappedFile> DataLoader::tokenize(const std::string &name,
                                                 std::initializer_list<std::string> source) {
  const DataFlags &data = flags.dataFlags;
  if (!data.tokenizedPath.empty() && fs::exists(fs::path(data.tokenizedPath) / "dataset_dict.json"))
    fail("'--tokenized_path' is '{}', which holds Arrow files that zerocc does not read; name "
         "another folder",
         data.tokenizedPath);
  std::vector<std::string> words = formatWords(data);
  auto add = [&](const char *flag, const auto &value, bool given) {
    if (given)
      words.push_back(fmt::format("--{}={}", flag, value));
  };
  add("tokenizer", modelFolder.string(), !modelFolder.empty());
  add("tokenized_path", data.tokenizedPath, !data.tokenizedPath.empty());
  add("stage", data.stage, !data.stage.empty());
  add("max_samples", data.maxSamples.value_or(0), data.maxSamples.has_value());
  add("cutoff_len", shape.rowLength, true);
  add("vocab_size", shape.vocabulary, shape.vocabulary > 0);
  if (!warns)
    words.emplace_back("--quiet");
  words.insert(words.end(), source);
  // The answer is the file's path, a zero byte and the template.
  std::string answer = PythonTool{"zerocc-tokenize", name + ": reading it",
                                  ", or give --data a token file that was written elsewhere",
                                  plan::text(plan.tools_path())}
                           .run(words);
  size_t pathEnd = answer.find('\0');
  if (pathEnd != std::string::npos && pathEnd + 1 < answer.size())
    newTemplate = answer.substr(pathEnd + 1);
  return std::make_unique<MappedFile>(answer.substr(0, pathEnd));
}

/// Opens `file`, or else the `datasets` of dataset_info.json.
Dataset DataLoader::load(const std::string &file, const std::string &datasets) {
  const plan::Model &model = *plan.model();
  if (plan::items(model.columns()).empty())
    return loadTokens(file, datasets);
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
  Dataset rows = loadTokens(file, datasets);
  checkUnpadded(rows, name, plan);
  warnOfCopying(rows, name, model);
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

Dataset DataLoader::loadTokens(const std::string &file, const std::string &datasets) {
  const DataFlags &data = flags.dataFlags;
  DataOptions options{.packing = data.packing,
                      .neat = plan.training()->neat_packing(),
                      .packingGroup = data.packingGroup,
                      .maxSamples = data.maxSamples.value_or(INT64_MAX),
                      .scratchFolder = scratchFolder};
  if (file.empty()) {
    // The tool takes `--max_samples` of each.
    std::shared_ptr<MappedFile> tokens =
        tokenize(datasets, {"--dataset=" + datasets, "--dataset_dir=" + data.datasetDir});
    return {readTokenFile(tokens, datasets, INT64_MAX), datasets, shape, options};
  }
  bool tokenized = false;
  auto runTool = [&](const fs::path &) {
    tokenized = true;
    return tokenize(file, {"--", file});
  };
  Dataset rows(file, shape, runTool, options);
  if (!tokenized)
    for (const std::string &word : formatWords(data))
      warn("{}: holds tokens already, so '{}' has no effect on it", file,
           word.substr(0, word.find('=')));
  return rows;
}

Dataset DataLoader::training() { return load(flags.data, flags.dataFlags.dataset); }

std::optional<Dataset> DataLoader::evaluation(Dataset &training) {
  if (flags.dataFlags.valSize > 0)
    return training.holdOut(flags.dataFlags.valSize, flags.seed);
  if (!evaluates(flags))
    return std::nullopt;
  return load(flags.evalData, flags.dataFlags.evalDataset);
}

} // namespace zerocc::runtime
