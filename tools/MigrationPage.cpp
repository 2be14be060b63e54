// Writes the tables of docs/reference/config.md again, from those that the compiler reads.

#include "compiler/config/ForeignFlags.h"
#include "compiler/config/Keys.h"
#include "runtime/base/Error.h"
#include "runtime/base/File.h"

#include <fmt/format.h>

namespace zerocc {
namespace {

std::string inBackticks(const std::vector<std::string_view> &words) {
  return fmt::format("`{}`", fmt::join(words, "`, `"));
}

std::string spelled(const json::value &value) {
  if (!value.is_array())
    return value.is_double() ? fmt::to_string(value.get_double()) : json::serialize(value);
  return fmt::format("[{}, {}]", spelled(value.at(0)), spelled(value.at(1)));
}

std::string meaningOf(const Key &key) {
  switch (key.use) {
  case Key::StrictSection:
    return fmt::format("{}{}A key in it that is not listed is an error", key.name,
                       key.name.empty() ? "" : ". ");
  case Key::LenientSection:
    return "A key in it that is not listed earns a warning";
  case Key::InertSection:
    return "A key in it that is not listed does nothing";
  case Key::Compiled:
    return std::string(key.name);
  case Key::Inert:
    return "Nothing";
  case Key::Unheeded:
    return fmt::format("A warning when on: {}", key.name);
  case Key::Unsupported:
    return fmt::format("Refused {}: {} is not supported",
                       key.usual.is_null() || key.usual == false ? "when on"
                       : key.usual.is_number() ? "above " + spelled(key.usual)
                                               : fmt::format("unless `{}`", spelled(key.usual)),
                       key.name);
  default:
    return fmt::format("As in DeepSpeed{}",
                       key.usual.is_null() ? "" : "; default " + spelled(key.usual));
  }
}

std::string keyTable() {
  std::string table = "| Key | What it does here |\n|---|---|\n";
  for (const Key &key : deepSpeedKeys().subspan(1))
    table +=
        fmt::format("| `{}`{}{} | {} |\n", key.path,
                    key.aliases.empty() ? "" : " or " + inBackticks(key.aliases),
                    key.owners.empty() ? "" : fmt::format(" ({})", fmt::join(key.owners, ", ")),
                    meaningOf(key));
  return table;
}

std::string meaningOf(const ForeignFlags &flags) {
  std::string when = flags.usual.empty() ? "when on" : "unless " + inBackticks(flags.usual);
  switch (flags.use) {
  case ForeignFlags::Translated:
    return fmt::format("Read as {}", flags.meaning);
  case ForeignFlags::Harmless:
    return fmt::format("Nothing: {}", flags.meaning);
  case ForeignFlags::Unheeded:
    return fmt::format("A warning {}: {}", when, flags.meaning);
  default:
    return fmt::format("Refused {}: {} is not supported", when, flags.meaning);
  }
}

std::string flagTable() {
  std::string table = "| Flags | What they do here |\n|---|---|\n";
  for (const ForeignFlags &flags : foreignFlags())
    table += fmt::format("| {} | {} |\n", inBackticks(flags.names), meaningOf(flags));
  return table;
}

/// Replaces what follows the line that names `source`, up to the next blank line.
void replaceTable(std::string &page, std::string_view source, const std::string &table) {
  std::string marker =
      fmt::format("<!-- `ninja -C build reference` writes this from {} -->\n\n", source);
  size_t start = page.find(marker);
  if (start == std::string::npos)
    fail("the page lacks the line {}", marker);
  start += marker.size();
  size_t end = std::min(page.find("\n\n", start), page.size() - 1) + 1;
  page.replace(start, end - start, table);
}

} // namespace
} // namespace zerocc

int main(int argc, char **argv) try {
  using namespace zerocc;
  bool check = argc == 3 && argv[1] == std::string_view("--check");
  if (argc != 2 && !check)
    fail("usage: zerocc-migration-page [--check] PAGE");
  const char *path = argv[argc - 1];
  MappedFile committed(path);
  std::string page(committed.bytes());
  replaceTable(page, "compiler/config/ForeignFlags.cpp", flagTable());
  replaceTable(page, "compiler/config/Keys.cpp", keyTable());
  if (!check)
    writeFile(path, page);
  else if (page != committed.bytes())
    fail("{}: is out of date; run `ninja -C build reference`", path);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
