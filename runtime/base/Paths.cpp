// Expands `~`, compares files and lists folders.

#include "runtime/base/Paths.h"

#include "runtime/base/Environment.h"
#include "runtime/base/Error.h"

#include <algorithm>
#include <pwd.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace zerocc {

std::string expandHome(std::string_view path) {
  if (!path.starts_with('~'))
    return std::string(path);
  size_t userEnd = std::min(path.find('/'), path.size());
  std::string user(path.substr(1, userEnd - 1)), rest(path.substr(userEnd));

  if (std::string home = environment("HOME"); user.empty() && !home.empty())
    return home + rest;
  if (const passwd *account = user.empty() ? getpwuid(getuid()) : getpwnam(user.c_str()))
    return account->pw_dir + rest;
  if (user.empty())
    fail("{}: this user has no home folder; set HOME, or write the whole path", path);
  return std::string(path); // a name such as ~draft.txt
}

std::optional<fs::path> userCacheFolder() {
  if (std::string own = environment("ZEROCC_CACHE"); !own.empty())
    return expandHome(own);
  if (std::string shared = environment("XDG_CACHE_HOME"); !shared.empty())
    return fs::path(shared) / "zerocc";
  if (environment("HOME").empty() && !getpwuid(getuid()))
    return std::nullopt;
  return expandHome("~/.cache/zerocc");
}

bool isSameFile(const fs::path &one, const fs::path &other) {
  std::error_code missing;
  return fs::equivalent(one, other, missing);
}

std::vector<fs::path> entriesOf(const fs::path &folder) {
  std::error_code notAFolder;
  std::vector<fs::path> entries(fs::directory_iterator(folder, notAFolder), {});
  std::ranges::sort(entries);
  return entries;
}

} // namespace zerocc
