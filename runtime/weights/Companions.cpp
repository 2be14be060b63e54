// Reads, amends and writes the tokenizer's files, chat templates and generation config.

#include "runtime/weights/Companions.h"

#include "runtime/base/Error.h"
#include "runtime/base/ModelFolder.h"
#include "runtime/data/Tokenizer.h"

#include <algorithm>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char *kTokenizerConfig = "tokenizer_config.json";
constexpr const char *kSpecialTokens = "special_tokens_map.json";
constexpr const char *kAddedTokens = "added_tokens.json";
constexpr const char *kGenerationConfig = "generation_config.json";
constexpr const char *kTemplate = "chat_template.jinja";
constexpr const char *kOtherTemplates = "additional_chat_templates";

/// As paths within `folder`.
std::vector<std::string> listCompanions(const fs::path &folder) {
  std::vector<std::string> names;
  if (folder.empty())
    return names;

  for (const char *name : kCompanionFiles)
    if (fs::exists(folder / name))
      names.emplace_back(name);
  if (fs::is_directory(folder / kOtherTemplates))
    for (const fs::path &file : fs::directory_iterator(folder / kOtherTemplates))
      if (file.extension() == ".jinja")
        names.push_back(kOtherTemplates / file.filename());
  return names;
}

} // namespace

Companions::Companions(const fs::path &model, const fs::path &adapter,
                       const TokenDescription &tokens, const AddedTokens &added) {
  fs::path tokenizer = tokenizerFolder(model, adapter);
  for (const std::string &name : listCompanions(tokenizer))
    take(tokenizer, name);
  for (const fs::path &folder : {model, adapter})
    if (!folder.empty() && fs::exists(folder / kGenerationConfig))
      take(folder, kGenerationConfig);

  // Other trainers record an adapter's stop token only in its tokenizer.
  if (!adapter.empty() && fs::exists(adapter / kTemplate))
    take(adapter, kTemplate);
  if (!adapter.empty() && tokenizer == adapter)
    addStopTokens(endTokenOfTokenizer(), model);

  if (!added.empty())
    addTokens(ExtendedTokenizer(tokenizer, added));
  if (!tokens.chatTemplates.empty())
    setTemplates(tokens.chatTemplates);
  if (!tokens.tokenizerConfig.empty() && files.contains("tokenizer.json"))
    setTokenizerConfig(tokens.tokenizerConfig);
  addStopTokens(tokens.stopTokens, model);
}

bool Companions::includes(std::string_view name) {
  return name == kOtherTemplates || std::ranges::count(kCompanionFiles, name) > 0;
}

void Companions::take(const fs::path &folder, const std::string &name) {
  files[name] = {folder / name, std::make_shared<MappedFile>(folder / name), ""};
}

json::object Companions::read(const std::string &name) const {
  auto found = files.find(name);
  if (found == files.end())
    return {};

  const File &file = found->second;
  json::value parsed = parseJson(withoutByteOrderMark(file.contents()), file.source.string());
  if (!parsed.is_object())
    fail("{}: is not a JSON object; save the model's tokenizer there again", file.source.string());
  return std::move(parsed.get_object());
}

void Companions::store(const std::string &name, const json::object &object) {
  if (object != read(name))
    files[name].changed = json::serialize(object) + "\n";
}

void Companions::addTokens(const ExtendedTokenizer &tokenizer) {
  store("tokenizer.json", tokenizer.file);

  // transformers 4 keeps the list in these two files as well.
  json::object config = read(kTokenizerConfig), numbers = read(kAddedTokens);
  json::value *decoder = config.if_contains("added_tokens_decoder");
  for (const json::value &token : tokenizer.entries) {
    json::object entry = token.as_object();
    numbers[entry["content"].as_string()] = entry["id"];
    entry.erase("id");
    if (decoder && decoder->is_object())
      decoder->get_object()[json::serialize(token.at("id"))] = entry;
  }

  store(kTokenizerConfig, config);
  if (files.contains(kAddedTokens))
    store(kAddedTokens, numbers);
}

void Companions::setTemplates(const std::map<std::string, std::string> &templates) {
  std::erase_if(files, [](const auto &file) {
    return file.first.find("chat_template") != std::string::npos;
  });
  json::object config = read(kTokenizerConfig);
  config.erase("chat_template");
  store(kTokenizerConfig, config);

  for (const auto &[name, source] : templates)
    if (!source.empty())
      files[name == "default" ? kTemplate : fmt::format("{}/{}.jinja", kOtherTemplates, name)]
          .changed = source;
}

void Companions::setTokenizerConfig(const json::object &settings) {
  json::object config = read(kTokenizerConfig), special = read(kSpecialTokens);
  for (const auto &[key, value] : settings) {
    config[key] = value;
    if (special.contains(key))
      special[key] = value;
  }

  // It would name a class of the model's own again.
  config.erase("auto_map");
  // Past 64 bits it means no limit, which is also the default.
  if (const json::value *length = config.if_contains("model_max_length");
      length && length->is_double())
    config.erase("model_max_length");

  store(kTokenizerConfig, config);
  store(kSpecialTokens, special);
}

void Companions::addStopTokens(const std::vector<int64_t> &tokens, const fs::path &model) {
  if (tokens.empty())
    return;

  // Without a generation config, transformers takes these from the model's.
  json::object config = read(kGenerationConfig);
  if (!files.contains(kGenerationConfig) && !model.empty() && fs::exists(model / "config.json"))
    for (const auto &[key, value] : readJsonObject(model / "config.json"))
      if (key == "bos_token_id" || key == "eos_token_id" || key == "pad_token_id")
        config[key] = value;

  json::value &listed = config["eos_token_id"];
  json::array stops = listed.is_array() ? listed.get_array() : json::array();
  if (listed.is_number())
    stops.push_back(listed);
  for (int64_t token : tokens)
    if (std::ranges::count(stops, json::value(token)) == 0) {
      stops.emplace_back(token);
      listed = stops;
    }
  store(kGenerationConfig, config);
}

std::vector<int64_t> Companions::endTokenOfTokenizer() const {
  json::value end = read(kTokenizerConfig)["eos_token"],
              added = read("tokenizer.json")["added_tokens"];
  if (end.is_object())
    end = json::value(end.get_object()["content"]);

  for (json::value &token : added.is_array() ? added.get_array() : added.emplace_array())
    if (json::object *keys = token.if_object();
        keys && (*keys)["content"] == end && (*keys)["id"].is_int64())
      return {(*keys)["id"].get_int64()};
  return {};
}

uint64_t Companions::bytes() const {
  uint64_t total = 0;
  for (const auto &[name, file] : files)
    total += file.contents().size();
  return total;
}

void Companions::write(const fs::path &folder) const {
  for (const auto &[name, file] : files) {
    fs::create_directories((folder / name).parent_path());
    writeFile(folder / name, file.contents());
  }
}

} // namespace zerocc::runtime
