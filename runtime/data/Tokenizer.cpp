// Passes a run's data flags to the Python tool that tokenises.

#include "runtime/data/Tokenizer.h"

#include "runtime/base/Error.h"
#include "runtime/data/PythonTool.h"

#include <fmt/format.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

fs::path runTool(const Tokenizer &tokenizer, const std::string &name,
                 const std::vector<std::string> &source) {
  const DataFlags &flags = tokenizer.flags;
  if (!flags.tokenizedPath.empty() &&
      fs::exists(fs::path(flags.tokenizedPath) / "dataset_dict.json"))
    fail("'--tokenized_path' is '{}', which holds Arrow files that zerocc does not read; name "
         "another folder",
         flags.tokenizedPath);

  std::vector<std::string> words = formatWords(flags);
  auto add = [&](const char *flag, const auto &value, bool given) {
    if (given)
      words.push_back(fmt::format("--{}={}", flag, value));
  };
  add("tokenizer", tokenizer.folder().string(), !tokenizer.folder().empty());

  // An adapter may have a template and no tokenizer.
  fs::path ownTemplate = tokenizer.adapter / "chat_template.jinja";
  add("template", ownTemplate.string(),
      flags.chatTemplate.empty() && !tokenizer.adapter.empty() &&
          tokenizer.folder() != tokenizer.adapter && fs::exists(ownTemplate));

  std::ranges::copy(tokenWords(tokenizer.added), std::back_inserter(words));
  add("tokenized_path", flags.tokenizedPath, !flags.tokenizedPath.empty());
  add("stage", plan::stageName(flags.objective), flags.objective != plan::Objective::Unnamed);
  add("preprocessing_batch_size", flags.packingGroup, flags.objective == plan::Objective::Kto);
  add("max_samples", flags.maxSamples.value_or(0), flags.maxSamples.has_value());
  add("cutoff_len", tokenizer.shape.rowLength, true);
  add("vocab_size", tokenizer.shape.vocabulary, tokenizer.shape.vocabulary > 0);
  if (!warns)
    words.emplace_back("--quiet");
  words.insert(words.end(), source.begin(), source.end());

  return PythonTool{"zerocc-tokenize", name + ": reading it",
                    ", or give --data a token file that was written elsewhere",
                    tokenizer.toolsFolder}
      .run(words);
}

} // namespace

fs::path tokenizerFolder(const fs::path &model, const fs::path &adapter) {
  return !adapter.empty() && fs::exists(adapter / "tokenizer.json") ? adapter : model;
}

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

std::vector<std::string> tokenWords(const AddedTokens &added) {
  std::vector<std::string_view> plain, special;
  for (const plan::AddedTokenT &token : added)
    (token.special ? special : plain).emplace_back(token.text);

  if (added.empty())
    return {};
  return {fmt::format("--add_tokens={}", fmt::join(plain, ",")),
          fmt::format("--add_special_tokens={}", fmt::join(special, ","))};
}

fs::path Tokenizer::tokenize(const std::string &file) const {
  return runTool(*this, file, {"--", file});
}

fs::path Tokenizer::tokenizeDatasets(const std::string &names,
                                     std::optional<uint64_t> mixSeed) const {
  std::vector<std::string> words{"--dataset=" + names, "--dataset_dir=" + flags.datasetDir};
  if (mixSeed)
    words.insert(words.end(), {"--mix_strategy=" + flags.mixStrategy,
                               "--interleave_probs=" + flags.interleaveProbabilities,
                               fmt::format("--seed={}", *mixSeed)});
  return runTool(*this, names, words);
}

} // namespace zerocc::runtime
