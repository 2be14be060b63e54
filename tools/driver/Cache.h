// Keeps compiled binaries for later runs.

#ifndef ZEROCC_TOOLS_DRIVER_CACHE_H
#define ZEROCC_TOOLS_DRIVER_CACHE_H

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace zerocc {

/// Compiled binaries, named by a hash of all that went into them. Any number of one user's
/// processes may share a folder. No other user can read it, or put a program there.
class Cache {
public:
  static constexpr uintmax_t kDefaultBytes = uintmax_t{2} << 30;

  /// $ZEROCC_CACHE, or else `zerocc` in the user's cache folder.
  static std::filesystem::path defaultFolder();

  explicit Cache(const std::filesystem::path &root, uintmax_t mostBytes = kDefaultBytes);
  Cache(const Cache &) = delete;
  Cache &operator=(const Cache &) = delete;
  ~Cache();

  /// The file for `key`. If it is missing or damaged, `make` writes it to a temporary path, and
  /// others who want it wait meanwhile. It stays until this object dies or the process calls
  /// `exec`. The least recently used files make room for it.
  std::filesystem::path get(const std::vector<std::string> &key,
                            const std::function<void(const std::filesystem::path &)> &make);

private:
  bool lock(const std::string &name, int command, short type) const;
  void store(const std::filesystem::path &made, const std::filesystem::path &entry) const;
  void evict(const std::string &keptName) const;

  std::filesystem::path folder;
  uintmax_t mostBytes;
  int locks;
};

} // namespace zerocc

#endif // ZEROCC_TOOLS_DRIVER_CACHE_H
