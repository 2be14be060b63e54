// Finds and fills the sections of a training binary.

#include "runtime/formats/Binary.h"

#include "runtime/base/Error.h"
#include "runtime/base/File.h"

#include <cstring>
#include <elf.h>

namespace zerocc::plan {
namespace {

/// Reads the parts of an ELF file, refusing any that lie outside it.
struct ElfReader {
  std::string_view file, name;

  std::string_view slice(uint64_t offset, uint64_t bytes) const {
    if (offset > file.size() || bytes > file.size() - offset)
      fail("{}: the binary is cut short or damaged; compile it again", name);
    return file.substr(offset, bytes);
  }

  template <typename Record>
  Record read(uint64_t offset) const {
    Record record;
    slice(offset, sizeof record).copy(reinterpret_cast<char *>(&record), sizeof record);
    return record;
  }

  /// Where the header of that section lies in the file.
  uint64_t findHeader(std::string_view section) const {
    auto header = read<Elf64_Ehdr>(0);
    auto offsetOf = [&](uint64_t index) { return header.e_shoff + index * sizeof(Elf64_Shdr); };

    for (uint64_t index = 0; index < header.e_shnum; ++index) {
      auto names = read<Elf64_Shdr>(offsetOf(header.e_shstrndx));
      auto candidate = read<Elf64_Shdr>(offsetOf(index));
      std::string_view title = slice(names.sh_offset, names.sh_size);
      title.remove_prefix(std::min<size_t>(candidate.sh_name, title.size()));
      if (title.substr(0, title.find('\0')) == section)
        return offsetOf(index);
    }
    fail("{}: this program holds no plan; name one that `zerocc compile` wrote", name);
  }
};

} // namespace

std::string_view readSection(std::string_view binary, std::string_view section,
                             std::string_view origin) {
  ElfReader reader{binary, origin};
  auto header = reader.read<Elf64_Shdr>(reader.findHeader(section));
  return reader.slice(header.sh_offset, header.sh_size);
}

void fillSection(std::string &binary, std::string_view section, std::string_view contents,
                 std::string_view origin) {
  ElfReader reader{binary, origin};
  uint64_t place = reader.findHeader(section);
  auto header = reader.read<Elf64_Shdr>(place);

  constexpr size_t kAlignment = 16;
  binary.append(-binary.size() % kAlignment, '\0');
  header.sh_offset = binary.size();
  header.sh_size = contents.size();
  binary += contents;
  std::memcpy(&binary[place], &header, sizeof header);
}

std::string_view ownSection(std::string_view section) {
  // This leads to the running file even after it is deleted or replaced.
  constexpr const char *kSelf = "/proc/self/exe";
  static const auto *self = new MappedFile(kSelf);
  return readSection(self->bytes(), section, std::filesystem::read_symlink(kSelf).native());
}

} // namespace zerocc::plan
