// Checks that a token file was made with the tokenizer that a run uses.

#include "runtime/formats/TokenDescription.h"

#include "runtime/base/Error.h"

#include <algorithm>
#include <zlib.h>

namespace zerocc::runtime {
namespace {

/// The sum of the CRC-32 of each token's text, started from its number, so that neither the order
/// nor the layout of the file counts. zerocc_tools/model.py computes the same.
uint32_t digestVocabulary(const TokenNumbers &numbers) {
  uint32_t sum = 0;
  for (const auto &[text, number] : numbers)
    sum += crc32_z(number, reinterpret_cast<const Bytef *>(text.data()), text.size());
  return sum;
}

/// Newer versions of the tokenizers library write out more defaults, so a key that only one has
/// makes no difference.
bool agree(const json::value &one, const json::value &other) {
  if (one.is_array() && other.is_array())
    return std::ranges::equal(one.get_array(), other.get_array(), agree);
  if (!one.is_object() || !other.is_object())
    return one == other;

  return std::ranges::all_of(one.get_object(), [&](const json::key_value_pair &member) {
    const json::value *counterpart = other.get_object().if_contains(member.key());
    return counterpart == nullptr || agree(member.value(), *counterpart);
  });
}

} // namespace

TokenNumbers numberTokens(const json::object &tokenizer, const std::filesystem::path &file) try {
  TokenNumbers numbers;
  const json::value &vocabulary = tokenizer.at("model").at("vocab");
  if (const json::array *scored = vocabulary.if_array())
    for (size_t number = 0; number < scored->size(); ++number)
      numbers[std::string((*scored)[number].at(0).as_string())] = number;
  else
    for (const auto &[text, number] : vocabulary.as_object())
      numbers[text] = number.to_number<uint32_t>();

  if (const json::value *added = tokenizer.if_contains("added_tokens"); added && added->is_array())
    for (const json::value &token : added->get_array())
      numbers[std::string(token.at("content").as_string())] = token.at("id").to_number<uint32_t>();
  return numbers;
} catch (const std::exception &) {
  fail("{}: has no vocabulary; save the model's tokenizer there with save_pretrained",
       file.string());
}

TokenDescription::TokenDescription(std::string_view text, std::string dataName)
    : name(std::move(dataName)) {
  if (text.empty())
    return;

  try {
    json::object keys = parseJson(text, name).as_object();
    auto object = [&](const char *key) {
      return keys.contains(key) ? keys[key].as_object() : json::object();
    };
    auto numbers = [&](const char *key) {
      std::vector<int64_t> found;
      for (const json::value &number : keys.contains(key) ? keys[key].as_array() : json::array())
        found.push_back(number.to_number<int32_t>());
      return found;
    };

    fingerprint = object("tokenizer");
    tokenizerConfig = object("tokenizer_config");
    for (const auto &[key, source] : object("chat_templates"))
      chatTemplates[key] = source.as_string();
    for (const auto &[key, token] : object("special_tokens"))
      specialTokens[std::stoi(key)] = token.as_string();
    learntTokens = numbers("learnt_tokens");
    stopTokens = numbers("stop_tokens");
    if (keys.contains("examples"))
      examples = keys["examples"].as_string();
    if (keys.contains("stage"))
      stage = keys["stage"].as_string();
  } catch (const std::exception &) {
    fail("{}: the description of its tokens is damaged; tokenise the data again", name);
  }

  // Each becomes the name of a file.
  for (const auto &[key, source] : chatTemplates)
    if (key.empty() || key.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
      fail("{}: a chat template is called '{}'; rename it in tokenizer_config.json", name, key);
}

void TokenDescription::checkTokenizer(const std::filesystem::path &folder,
                                      const AddedTokens &added) const {
  std::filesystem::path file = folder / "tokenizer.json";
  if (fingerprint.empty() || folder.empty() || !std::filesystem::exists(file))
    return;

  json::object tokenizer =
      added.empty() ? readJsonObject(file) : ExtendedTokenizer(folder, added).file;
  json::object found{{"vocabulary", digestVocabulary(numberTokens(tokenizer, file))},
                     {"normalizer", tokenizer["normalizer"]},
                     {"pre_tokenizer", tokenizer["pre_tokenizer"]}};

  for (const auto &[part, expected] : fingerprint)
    if (!agree(expected, found[part]))
      fail("{}: was made with another tokenizer than {}, whose {} differs; tokenise the data again "
           "with this model's, and the same added tokens",
           name, file.string(), std::string_view(part));
}

} // namespace zerocc::runtime
