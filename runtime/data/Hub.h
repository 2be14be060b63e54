// Finds or fetches models that are named as on the Hugging Face hub.

#ifndef ZEROCC_RUNTIME_DATA_HUB_H
#define ZEROCC_RUNTIME_DATA_HUB_H

#include <filesystem>
#include <string>

namespace zerocc::runtime {

/// Whether `model` is nowhere on the disk, and reads as owner/name, or as a name alone.
bool isHubName(const std::string &model);

/// Where `model` lies. A hub name is fetched into the hub's cache: its config and tokenizer, and
/// its weights if asked for. So is what a folder of that cache lacks. Any other path is returned as
/// is.
std::filesystem::path fetchModel(const std::string &model, bool withWeights,
                                 const std::filesystem::path &toolsFolder = {});

/// The hub name of a folder in the hub's cache, or else its path.
std::string portableName(const std::filesystem::path &modelFolder);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_HUB_H
