// Records a command's input files, and checks each output against them.

#include "runtime/base/Inputs.h"

#include "runtime/base/Error.h"
#include "runtime/base/ModelFolder.h"
#include "runtime/base/Paths.h"

#include <algorithm>

namespace fs = std::filesystem;

namespace zerocc {

void Inputs::addOne(const fs::path &path) {
  std::error_code missing;
  if (fs::path real = fs::canonical(path, missing); !missing)
    paths.push_back(std::move(real));
}

void Inputs::add(const fs::path &path) {
  addOne(path);
  for (const fs::path &entry : entriesOf(path))
    addOne(entry);
}

void Inputs::addModel(const fs::path &path) {
  addOne(path);
  for (const fs::path &file : modelFilesIn(path))
    add(file);
}

bool Inputs::has(const fs::path &path) const {
  return std::ranges::any_of(paths, [&](const fs::path &input) { return isSameFile(input, path); });
}

std::optional<fs::path> Inputs::lostWith(const fs::path &path) const {
  for (const fs::path &input : paths)
    for (fs::path holder = input; holder.has_filename(); holder = holder.parent_path())
      if (isSameFile(holder, path))
        return input;
  return std::nullopt;
}

void Inputs::checkOutput(std::string_view flag, const fs::path &file) const {
  if (has(file))
    fail("'{}' is '{}', which is also an input; name a file that it may overwrite", flag,
         file.string());
  // An output is written beside its place and then renamed, which would replace even /dev/null.
  std::error_code missing;
  if (fs::is_other(file, missing))
    fail("'{}' is '{}', which is a device or a pipe; name a file", flag, file.string());
  if (isModelFileName(file.filename()) && fs::exists(file, missing))
    fail("'{}' is '{}', which by its name is part of a model; name another file", flag,
         file.string());
}

} // namespace zerocc
