// Which of a folder's files belong to the model or the adapter in it, whatever program saved that.

#ifndef ZEROCC_RUNTIME_BASE_MODELFOLDER_H
#define ZEROCC_RUNTIME_BASE_MODELFOLDER_H

#include <filesystem>
#include <string>
#include <vector>

namespace zerocc {

/// The files that a trained model takes over from the one that it started from.
constexpr const char *kCompanionFiles[] = {"tokenizer.json",
                                           "tokenizer_config.json",
                                           "tokenizer.model",
                                           "special_tokens_map.json",
                                           "added_tokens.json",
                                           "vocab.json",
                                           "vocab.txt",
                                           "merges.txt",
                                           "chat_template.jinja",
                                           "chat_template.json",
                                           "generation_config.json"};

/// In any format, with their shards and indexes.
std::vector<std::filesystem::path> weightFilesIn(const std::filesystem::path &folder);

/// The configs, the tokenizer and the chat templates. Some of those are in a subfolder, which is
/// listed as one.
std::vector<std::filesystem::path> descriptionFilesIn(const std::filesystem::path &folder);

/// Both of the above, the weights first.
std::vector<std::filesystem::path> modelFilesIn(const std::filesystem::path &folder);

/// Whether a file of this name would be taken for part of a model.
bool isModelFileName(const std::string &name);

} // namespace zerocc

#endif // ZEROCC_RUNTIME_BASE_MODELFOLDER_H
