// Writes docs/reference/operators.md from the table that the importer reads.

#include "compiler/import/torch/Operators.h"
#include "runtime/base/File.h"

int main(int argc, char **argv) try {
  using namespace zerocc;
  bool check = argc == 3 && argv[1] == std::string_view("--check");
  if (argc != 2 && !check)
    fail("usage: zerocc-operator-page [--check] PAGE");
  const char *path = argv[argc - 1];
  std::string page = torch::formatOperatorPage();
  if (!check)
    writeFile(path, page);
  else if (page != MappedFile(path).bytes())
    fail("{}: is out of date; run `ninja -C build reference`", path);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
