// Parses a DeepSpeed config, checks its keys, and reads its training settings.

#include "compiler/config/DeepSpeedConfig.h"

#include "compiler/config/Strings.h"
#include "runtime/base/File.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

#include <fmt/format.h>

namespace zerocc {
namespace {

/// The words that a config may use for a choice, each with its meaning.
template <typename Meaning>
struct Vocabulary {
  std::vector<std::pair<std::string_view, Meaning>> entries;

  std::vector<std::string_view> words() const {
    auto all = std::views::keys(entries);
    return {all.begin(), all.end()};
  }

  Meaning meaningOf(const Field &field) const { return entries[field.choice(words())].second; }
};

const Vocabulary<Optimizer> kOptimizers{{{"AdamW", Optimizer::AdamW},
                                         {"Adam", Optimizer::Adam},
                                         {"Lion", Optimizer::Lion},
                                         {"SGD", Optimizer::Sgd},
                                         {"Adagrad", Optimizer::Adagrad},
                                         {"Muon", Optimizer::Muon}}};
const Vocabulary<plan::Scheduler> kSchedulers{
    {{"WarmupLR", plan::Scheduler::WarmupLR},
     {"WarmupDecayLR", plan::Scheduler::WarmupDecayLR},
     {"WarmupCosineLR", plan::Scheduler::WarmupCosineLR}}};

constexpr std::string_view kFolderKeys[] = {"nvme_path", "output_path", "job_name"};

/// DeepSpeed also takes comments that start with `#`, which Boost.JSON lacks.
std::string withSlashComments(llvm::StringRef text) {
  std::string result;
  for (size_t length = 0; !text.empty(); text = text.substr(length)) {
    length = 1;
    if (text.starts_with("\"")) {
      while (length < text.size() && text[length] != '"')
        length += text[length] == '\\' ? 2 : 1;
      ++length;
    } else if (text.starts_with("/*")) {
      length = std::min(text.find("*/", 2), text.size()) + 2;
    } else if (text.starts_with("#") || text.starts_with("//")) {
      result += "//";
      length = text.find('\n');
    }
    result += text.take_front(length);
  }
  return result;
}

/// Real configs hold "8" and "true", which DeepSpeed and Accelerate read as what they spell.
void unquote(json::value &string) {
  llvm::StringRef text = string.get_string().c_str();
  if (text.equals_insensitive("true") || text.equals_insensitive("false"))
    string = text.equals_insensitive("true");
  else
    readNumber(string);
}

/// A folder's name stays as it is written, even if it is "007" or "true".
void unquoteAllButFolders(json::value &value) {
  if (!value.is_object())
    return rewriteStrings(value, unquote);
  for (auto &member : value.get_object())
    if (!llvm::is_contained(kFolderKeys, std::string_view(member.key())))
      unquoteAllButFolders(member.value());
}

std::string_view lastPart(std::string_view path) { return path.substr(path.rfind('.') + 1); }

std::string_view sectionOf(std::string_view path) {
  return path.substr(0, std::max<size_t>(path.rfind('.') + 1, 1) - 1);
}

bool isSpelling(std::string_view word, const Key &key) {
  llvm::StringRef name = lastPart(key.path);
  return word == lastPart(key.path) || llvm::is_contained(key.aliases, word) ||
         (name.consume_front("stage3_") && word == std::string_view(name));
}

/// What to do with a `word` that is none of its section's keys.
std::string suggestion(std::string_view word, const std::vector<const Key *> &neighbours) {
  std::vector<std::string_view> names, homes;
  names.reserve(neighbours.size());
  for (const Key *key : neighbours)
    names.push_back(lastPart(key->path));
  for (const Key &key : deepSpeedKeys().subspan(1))
    if (key.owners.empty() && isSpelling(word, key))
      homes.push_back(sectionOf(key.path));
  if (homes.size() != 1)
    return adviceOnUnknown(word, names);
  return homes[0].empty() ? "remove it, or move it to the top level"
                          : fmt::format("remove it, or move it into '{}'", homes[0]);
}

bool isHarmless(const Field &field, const Key &key) {
  if (!field || field.is("auto"))
    return true;
  if (key.usual.is_number() && field.value().is_number())
    return field.value().to_number<double>() <= key.usual.to_number<double>();
  return key.usual.is_null() ? !field.isSet() : field.value() == key.usual;
}

std::string_view typeOf(const Field &section, const std::vector<std::string_view> &types) {
  return section.isSet() ? types[section["type"].choice(types)] : "";
}

void appendSettings(std::vector<plan::SettingT> &settings, const Key &key, const Field &field,
                    plan::Binding binding) {
  constexpr double kLargest = 1e30;
  auto append = [&](std::string name, double value) {
    plan::SettingT &setting = settings.emplace_back();
    setting.name = std::move(name);
    setting.key = key.path;
    setting.value = value;
    setting.binding = binding;
  };
  if (key.use != Key::PairSetting)
    return append(std::string(key.name), key.use == Key::BooleanSetting ? field.boolean()
                                         : key.use == Key::WholeSetting
                                             ? field.integer(0, 1'000'000'000'000)
                                             : field.number(0, kLargest));
  std::vector<Field> pair = field.elements();
  if (pair.size() != 2)
    field.reject("make it a list of two numbers");
  append(fmt::format("{}1", key.name), pair[0].number(0, 1));
  append(fmt::format("{}2", key.name), pair[1].number(0, 1));
}

} // namespace

DeepSpeedConfig::DeepSpeedConfig()
    : DeepSpeedConfig(json::object{{"zero_optimization", json::object{{"stage", 3}}}}, "") {}

DeepSpeedConfig::DeepSpeedConfig(json::object document, std::string file) {
  if (json::value *zero = document.if_contains("zero_optimization"); zero && zero->is_bool())
    *zero = json::object{{"stage", zero->get_bool() ? 1 : 0}};
  json::value value = std::move(document);
  unquoteAllButFolders(value);
  root = Field(std::move(value), std::move(file));
  optimizer = typeOf(root["optimizer"], kOptimizers.words());
  scheduler = typeOf(root["scheduler"], kSchedulers.words());

  constexpr size_t kMostProblems = 20;
  std::vector<std::string> problems;
  collect(root, deepSpeedKeys().front(), problems);
  problems.resize(std::min(problems.size(), kMostProblems));
  if (!problems.empty())
    fail("{}", fmt::join(problems, "\n"));
}

DeepSpeedConfig DeepSpeedConfig::load(const std::string &fileOrText) {
  auto parse = [](std::string_view text, const std::string &origin) -> DeepSpeedConfig {
    checkSize(text, kMaxConfigBytes, origin);
    json::value document = parseJson(withSlashComments(withoutByteOrderMark(text)), origin);
    if (!document.is_object())
      fail("{}:1: holds no JSON object; it must start with '{{'", origin);
    return {std::move(document.get_object()), origin};
  };
  return fileOrText.starts_with('{') ? parse(fileOrText, "--deepspeed")
                                     : parse(MappedFile(fileOrText).bytes(), fileOrText);
}

std::vector<const Key *> DeepSpeedConfig::keysIn(std::string_view section) const {
  std::vector<const Key *> keys;
  for (const Key &key : deepSpeedKeys().subspan(1))
    if (sectionOf(key.path) == section &&
        (key.owners.empty() || llvm::is_contained(key.owners, optimizer) ||
         llvm::is_contained(key.owners, scheduler)))
      keys.push_back(&key);
  return keys;
}

void DeepSpeedConfig::collect(const Field &section, const Key &sectionKey,
                              std::vector<std::string> &problems) {
  std::vector<const Key *> known = keysIn(sectionKey.path);
  for (const std::string &word : section.keys()) {
    Field field = section[word];
    auto found = llvm::find_if(known, [&](const Key *key) { return isSpelling(word, *key); });
    if (found == known.end()) {
      if (sectionKey.use == Key::StrictSection)
        problems.push_back(
            fmt::format("{} is not a known key; {}", field.place(), suggestion(word, known)));
      else if (sectionKey.use == Key::LenientSection && !word.starts_with('_'))
        warn("{} is not a known key and has no effect; {}", field.place(), suggestion(word, known));
      continue;
    }
    const Key &key = **found;
    if (auto [first, isFirst] = fields.emplace(key.path, field); !isFirst)
      problems.push_back(fmt::format("{} is another name for '{}'; keep one of them", field.place(),
                                     first->second.path()));
    else if (key.use <= Key::InertSection && !field.is("auto"))
      collect(field, key, problems);
    else if (key.use == Key::Unsupported && !isHarmless(field, key))
      problems.push_back(
          fmt::format("{}, but {} is not supported; remove the key", field.statement(), key.name));
    else if (key.use == Key::Unheeded &&
             (field.value().is_object() ? field["enabled"] : field).isSet())
      warn("{} has no effect; {}", field.place(), key.name);
  }
}

Field DeepSpeedConfig::operator[](std::string_view path) const {
  auto found = fields.find(path);
  return found == fields.end() || found->second.is("auto") ? Field() : found->second;
}

bool DeepSpeedConfig::isAuto(std::string_view path) const {
  auto found = fields.find(path);
  return found != fields.end() && found->second.is("auto");
}

json::value DeepSpeedConfig::defaultOf(const Key &key, const Options &options) const {
  // No flag stands behind an "auto" momentum.
  if (isAuto(key.path) && key.name != "momentum")
    return nullptr;
  bool hasRate = (*this)["optimizer.params.lr"] || isAuto("optimizer.params.lr");
  if (hasRate && (key.name == "muon_lr" || key.name == "adam_lr"))
    return nullptr;
  // WarmupLR rises to the rate of the optimizer's first group, which is Muon's.
  if (!hasRate && key.name == "warmup_max_lr" && key.usual.is_null())
    for (const plan::SettingT &setting : options.settings)
      if (setting.name == "muon_lr")
        return setting.value;
  if (Field torch = (*this)["optimizer.params.torch_adam"]; key.name == "weight_decay" &&
                                                            options.optimizer == Optimizer::AdamW &&
                                                            torch && torch.boolean())
    return 0.01;
  return key.usual;
}

void DeepSpeedConfig::readTraining(Options &options) const {
  auto readSettings = [&](std::string_view section) {
    for (const Key *key : keysIn(section)) {
      if (key->use < Key::RealSetting || key->use > Key::PairSetting)
        continue;
      if (Field given = (*this)[key->path])
        appendSettings(options.settings, *key, given, plan::Binding::Fixed);
      else if (Field usual{defaultOf(*key, options), ""})
        appendSettings(options.settings, *key, usual, plan::Binding::Default);
    }
  };
  readSettings("");
  if (options.type == plan::DType::F16)
    readSettings("fp16");

  if (Field enabled = (*this)["tensorboard.enabled"]; enabled && enabled.boolean())
    options.tensorBoardFolder = (*this)["tensorboard.output_path"].folder() /
                                (*this)["tensorboard.job_name"].folder("DeepSpeedJobName");

  if (!optimizer.empty()) {
    options.optimizer = kOptimizers.meaningOf((*this)["optimizer.type"]);
    Field decoupled = (*this)["optimizer.params.adam_w_mode"];
    if (options.optimizer == Optimizer::Adam && (!decoupled || decoupled.boolean()))
      options.optimizer = Optimizer::AdamW;
    options.decayAll = true;
    readSettings("optimizer.params");
    // With both of Muon's rates fixed, --learning_rate must not pass as if it had an effect.
    Field muonRate = (*this)["optimizer.params.muon_lr"];
    if (muonRate && (*this)["optimizer.params.adam_lr"] && !(*this)["optimizer.params.lr"])
      appendSettings(options.settings,
                     {"optimizer.params.muon_lr", Key::RealSetting, "learning_rate"}, muonRate,
                     plan::Binding::Fixed);
  }

  if (!scheduler.empty()) {
    options.scheduler = kSchedulers.meaningOf((*this)["scheduler.type"]);
    readSettings("scheduler.params");
    Field shape = (*this)["scheduler.params.warmup_type"];
    appendSettings(options.settings,
                   {"scheduler.params.warmup_type", Key::BooleanSetting, "warmup_log"},
                   {!shape || shape.choice({"log", "linear"}) == 0, ""},
                   shape ? plan::Binding::Fixed : plan::Binding::Default);
  }
}

} // namespace zerocc
