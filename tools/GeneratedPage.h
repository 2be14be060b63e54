// The `main` of a tool that writes one page of docs/reference, or with --check compares it.

#ifndef ZEROCC_TOOLS_GENERATEDPAGE_H
#define ZEROCC_TOOLS_GENERATEDPAGE_H

#include "runtime/base/Error.h"
#include "runtime/base/File.h"

namespace zerocc {

inline int writeOrCheckPage(int argc, char **argv, std::string (*format)()) try {
  bool check = argc == 3 && argv[1] == std::string_view("--check");
  if (argc != 2 && !check)
    fail("usage: {} [--check] PAGE", argv[0]);

  const char *path = argv[argc - 1];
  if (!check)
    writeFile(path, format());
  else if (format() != MappedFile(path).bytes())
    fail("{}: is out of date; run `ninja -C build reference`", path);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

} // namespace zerocc

#endif // ZEROCC_TOOLS_GENERATEDPAGE_H
