// Helpers for paths that the user gives.

#ifndef ZEROCC_RUNTIME_BASE_PATHS_H
#define ZEROCC_RUNTIME_BASE_PATHS_H

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace zerocc {

/// Replaces a leading `~` or `~user` with that home folder, as a shell does in a word of its own
/// but not after `--flag=`, within quotes or in a file.
std::string expandHome(std::string_view path);

/// $ZEROCC_CACHE, or else `zerocc` in the user's cache folder, if the user has one.
std::optional<std::filesystem::path> userCacheFolder();

/// Whether both exist, and are one file or folder once links are followed.
bool isSameFile(const std::filesystem::path &one, const std::filesystem::path &other);

/// What a folder holds, by name; nothing if it is no folder.
std::vector<std::filesystem::path> entriesOf(const std::filesystem::path &folder);

} // namespace zerocc

#endif // ZEROCC_RUNTIME_BASE_PATHS_H
