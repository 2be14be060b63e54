#ifndef ZEROCC_TEST_COMPILER_HELPERS_H
#define ZEROCC_TEST_COMPILER_HELPERS_H

#include "runtime/base/Error.h"
#include "runtime/base/File.h"

#include <gmock/gmock.h>

#include <cstdlib>

namespace zerocc {

/// Expects `action` to fail with a message that holds every mention.
template <typename Action>
void expectError(Action action, const std::vector<std::string> &mentions) {
  try {
    action();
    ADD_FAILURE() << "no error about " << mentions.front();
  } catch (const Error &error) {
    for (const std::string &mention : mentions)
      EXPECT_THAT(error.what(), testing::HasSubstr(mention));
  }
}

/// A folder that lasts for one test.
class Scratch {
public:
  Scratch() {
    std::string pattern = std::filesystem::temp_directory_path() / "zerocc-test-XXXXXX";
    path = std::filesystem::canonical(mkdtemp(pattern.data()));
  }
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string write(const std::string &name, std::string_view contents) const {
    std::filesystem::create_directories((path / name).parent_path());
    writeFile(path / name, contents);
    return path / name;
  }

  std::filesystem::path path;
};

} // namespace zerocc

#endif // ZEROCC_TEST_COMPILER_HELPERS_H
