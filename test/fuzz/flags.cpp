#include "compiler/config/LlamaFactory.h"
#include "test/fuzz/Fuzz.h"

#include <sstream>

/// A YAML file, and after a `|`, the other words of `zerocc train`.
void zerocc::fuzz(std::string_view bytes) {
  using enum FlagKind;
  static const OwnFlags own{
      {"bf16", Boolean},       {"dataset", Text},      {"deepspeed", Text},
      {"eval_steps", Number},  {"lora_rank", Number},  {"finetuning_type", Text},
      {"report_to", Text},     {"save_steps", Number}, {"logging_steps", Number},
      {"shuffle", Boolean},    {"stage", Text},        {"model_name_or_path", Text},
      {"warmup_steps", Number}};
  size_t end = std::min(bytes.rfind('|'), bytes.size());
  std::vector<std::string> words;
  if (end > 0)
    words.push_back(fuzzFile("job.yaml", bytes.substr(0, end)));
  std::istringstream line(std::string(bytes.substr(std::min(end + 1, bytes.size()))));
  for (std::string word; line >> word;)
    if (!word.starts_with('/') &&
        !word.starts_with('~')) // it would name a file outside the scratch folder
      words.push_back(word);
  translateTrainWords(words, own);
}
