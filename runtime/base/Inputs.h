// Keeps a command from overwriting what it reads.

#ifndef ZEROCC_RUNTIME_BASE_INPUTS_H
#define ZEROCC_RUNTIME_BASE_INPUTS_H

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace zerocc {

/// What a command reads, so that none of its outputs takes the place of one. Paths are compared by
/// the files that they lead to, through any links. One that leads nowhere is passed over.
class Inputs {
public:
  /// A file, or a folder and what it holds.
  void add(const std::filesystem::path &path);
  /// A model's file, or its folder and those files in it that belong to the model.
  void addModel(const std::filesystem::path &path);

  bool has(const std::filesystem::path &path) const;

  /// An input that would be lost with `path`, which may be a folder.
  std::optional<std::filesystem::path> lostWith(const std::filesystem::path &path) const;

  /// Refuses to let `flag` name an input, any model's file, or a device or pipe, as the file to
  /// write.
  void checkOutput(std::string_view flag, const std::filesystem::path &file) const;

private:
  void addOne(const std::filesystem::path &path);

  std::vector<std::filesystem::path> paths;
};

} // namespace zerocc

#endif // ZEROCC_RUNTIME_BASE_INPUTS_H
