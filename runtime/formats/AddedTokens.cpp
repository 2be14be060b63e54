// Numbers new tokens, and lists them in the tokenizer's `added_tokens`.

#include "runtime/formats/AddedTokens.h"

#include "runtime/base/Error.h"
#include "runtime/formats/Plan.h"
#include "runtime/formats/TokenDescription.h"

namespace fs = std::filesystem;

namespace zerocc::runtime {

AddedTokens addedTokensOf(const plan::Model &model) {
  AddedTokens tokens;
  for (const plan::AddedToken *token : plan::items(model.added_tokens()))
    token->UnPackTo(&tokens.emplace_back());
  return tokens;
}

/// transformers would number such a token first, and the new ones after it.
static void refuseTokensOfConfig(const fs::path &folder, const TokenNumbers &numbers) {
  fs::path config = folder / "tokenizer_config.json";
  if (!fs::exists(config))
    return;

  json::value listed = readJsonObject(config)["added_tokens_decoder"];
  for (auto &entry : listed.is_object() ? listed.get_object() : listed.emplace_object()) {
    json::object *token = entry.value().if_object();
    const json::string *text = token ? (*token)["content"].if_string() : nullptr;
    if (text && !numbers.contains(std::string(*text)))
      fail("{}: lists the token {}, which tokenizer.json lacks; save the tokenizer again with "
           "save_pretrained before adding tokens",
           config.string(), text->c_str());
  }
}

ExtendedTokenizer::ExtendedTokenizer(const fs::path &folder, const AddedTokens &tokens) {
  fs::path path = folder / "tokenizer.json";
  if (folder.empty() || !fs::exists(path))
    fail("'--resize_vocab' and new tokens need the model's tokenizer.json, and {}; give a model's "
         "folder that has one",
         folder.empty() ? "the model has no folder" : folder.string() + " has none");
  file = readJsonObject(path);

  TokenNumbers numbers = numberTokens(file, path);
  refuseTokensOfConfig(folder, numbers);
  for (const auto &[text, number] : numbers)
    size = std::max(size, number + int64_t{1});

  json::value &listed = file["added_tokens"];
  json::array &added = listed.is_array() ? listed.get_array() : listed.emplace_array();
  for (const plan::AddedTokenT &token : tokens) {
    auto [known, isNew] = numbers.try_emplace(token.text, size);
    if (isNew)
      newIds.push_back(size++);

    auto hasText = [&](const json::value &entry) {
      return entry.at("content").as_string() == token.text;
    };
    if (std::ranges::any_of(added, hasText))
      continue;
    added.push_back(entries.emplace_back(json::object{{"id", known->second},
                                                      {"content", token.text},
                                                      {"single_word", false},
                                                      {"lstrip", false},
                                                      {"rstrip", false},
                                                      {"normalized", !token.special},
                                                      {"special", token.special}}));
  }
}

} // namespace zerocc::runtime
