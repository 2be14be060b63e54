// Has CLI11 parse and describe flags in the way that all of zerocc's tools share.

#include "runtime/flags/Conventions.h"

#include "runtime/base/Error.h"
#include "runtime/base/Paths.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <cmath>
#include <strings.h>

namespace zerocc::runtime {
namespace {

/// The flags and arguments, of any of zerocc's tools, whose values may be paths.
constexpr std::string_view kPathFlags[] = {"MODEL",
                                           "SOURCE",
                                           "adapter_name_or_path",
                                           "calibrate",
                                           "data",
                                           "dataset_dir",
                                           "deepspeed",
                                           "eval_data",
                                           "export_checkpoint",
                                           "file",
                                           "hardware",
                                           "html",
                                           "logging_dir",
                                           "model_name_or_path",
                                           "output",
                                           "output_dir",
                                           "profile",
                                           "ref_model",
                                           "resume_from_checkpoint",
                                           "template",
                                           "tokenized_path",
                                           "trace"};

/// The flags, besides numbers, that would choose another run if an empty value meant the default.
constexpr std::string_view kNeverEmptyFlags[] = {"adapter_name_or_path",
                                                 "additional_target",
                                                 "cpu",
                                                 "data",
                                                 "dataset",
                                                 "dataset_dir",
                                                 "deepspeed",
                                                 "eval_data",
                                                 "eval_dataset",
                                                 "export_checkpoint",
                                                 "attention_kernel",
                                                 "finetuning_type",
                                                 "hardware",
                                                 "html",
                                                 "inter_node_bandwidth",
                                                 "logging_dir",
                                                 "lora_target",
                                                 "lr_scheduler_kwargs",
                                                 "lr_scheduler_type",
                                                 "memory_limit",
                                                 "model_name_or_path",
                                                 "output",
                                                 "output_dir",
                                                 "profile",
                                                 "ref_model",
                                                 "resume_from_checkpoint",
                                                 "row_lengths",
                                                 "target",
                                                 "template",
                                                 "tokenized_path",
                                                 "trace",
                                                 "trainable_token_indices"};

bool isBooleanWord(const char *word) {
  return strcasecmp(word, "true") == 0 || strcasecmp(word, "false") == 0;
}

/// CLI11 would read 010 as octal, and refuse 1e3 and 1_000.
std::string inPlainDigits(const std::string &word) {
  std::string digits = word;
  std::erase(digits, '_');
  double value = 0;
  bool isWhole = CLI::detail::lexical_cast(digits, value) && value == std::floor(value);
  return isWhole && std::abs(value) < 0x1p53 ? fmt::format("{:.0f}", value) : word;
}

/// CLI11 would read an empty word, as an unset shell variable leaves, as 0 or as no flag at all.
std::string refuseEmpty(const std::string &word) {
  return word.empty() ? "its value is empty; give one, or leave the flag out" : "";
}

/// Without what CLI11 adds to describe its checks.
std::string typeOf(const CLI::Option &option) {
  std::string name = option.get_type_name();
  return name.substr(0, name.find(':'));
}

bool takesWholeNumber(const CLI::Option &option) {
  std::string type = typeOf(option);
  return type == "N" || type == "INT" || type == "UINT";
}

void applyConventions(CLI::Option &option) {
  if (std::ranges::count(kPathFlags, option.get_single_name()) > 0)
    option.transform([](const std::string &word) { return expandHome(word); });
  if (takesWholeNumber(option))
    option.transform(inPlainDigits);
  if (takesNumber(option) || std::ranges::count(kNeverEmptyFlags, option.get_single_name()) > 0)
    option.check(refuseEmpty);
}

/// Rewrites the arguments so that CLI11 reads them as `parseFlags` promises.
std::vector<std::string> plainWords(int argc, const char *const *argv) {
  std::vector<std::string> words;
  for (int index = 1; index < argc; ++index) {
    std::string &word = words.emplace_back(argv[index]);
    if (!word.starts_with("--") || word == "--")
      continue;
    auto nameEnd = std::ranges::find(word, '=');
    std::replace(word.begin() + 2, nameEnd, '-', '_');

    if (nameEnd == word.end()) {
      if (index + 1 < argc && isBooleanWord(argv[index + 1]))
        word += fmt::format("={}", argv[++index]);
    } else if (nameEnd + 1 == word.end()) {
      // After `--name=`, CLI11 would take the next word as the value.
      word.pop_back();
      words.emplace_back();
    }
  }
  return words;
}

/// Shows what a flag takes as one word, where CLI11 would show C++ types and its checks.
class HelpFormatter : public CLI::Formatter {
public:
  HelpFormatter() { label("Positionals", "Arguments"); }

  std::string make_option_opts(const CLI::Option *option) const override {
    if (option->get_expected_max() == 0 || !option->nonpositional())
      return "";

    std::string type = typeOf(*option);
    if (takesNumber(*option) && type != "P")
      return takesWholeNumber(*option) ? " N" : " X";
    if (!type.empty() && type != "TEXT")
      return " " + type;
    return std::ranges::count(kPathFlags, option->get_single_name()) > 0 ? " PATH" : " TEXT";
  }
};

} // namespace

bool takesNumber(const CLI::Option &option) {
  std::string type = typeOf(option);
  return takesWholeNumber(option) || type == "FLOAT" || type == "X" || type == "P";
}

bool parseFlags(CLI::App &app, int argc, const char *const *argv) {
  std::vector<std::string> words = plainWords(argc, argv);
  std::ranges::reverse(words); // as CLI11 wants them
  std::vector<CLI::App *> commands = app.get_subcommands(nullptr);
  commands.push_back(&app);
  for (CLI::App *command : commands) {
    command->formatter(std::make_shared<HelpFormatter>());
    command->set_help_flag("-h,--help", "Show this help");
    command->set_version_flag("--version", "zerocc " ZEROCC_VERSION, "Show the version");
    for (CLI::Option *option : command->get_options())
      applyConventions(*option);
  }
  try {
    app.parse(words);
  } catch (const CLI::Success &request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError &error) {
    fail("{}; see --help", error.what());
  }
  return true;
}

} // namespace zerocc::runtime
