// The layout of a training binary: a runner, followed by what was compiled for one job.
//
// A runner is the whole runtime of a target, linked when zerocc is built. It has an empty section
// for each part that follows, whose header the compiler points at that part.

#ifndef ZEROCC_RUNTIME_FORMATS_BINARY_H
#define ZEROCC_RUNTIME_FORMATS_BINARY_H

#include <string>
#include <string_view>

/// Gives the program an empty section that is not loaded. `name` is a string literal.
#define ZEROCC_RESERVE_SECTION(name)                                                               \
  asm(".pushsection " name ", \"\", %progbits\n.balign 16\n.byte 0\n.popsection")

#define ZEROCC_PLAN_SECTION ".zerocc_plan"
/// A shared library with the generated CPU kernels.
#define ZEROCC_KERNEL_SECTION ".zerocc_kernels"

namespace zerocc::plan {

/// The contents of a section of the ELF file `binary`. Errors name `origin`.
std::string_view readSection(std::string_view binary, std::string_view section,
                             std::string_view origin);

/// Appends `contents` to `binary`, aligned to 16, and makes them that reserved section.
void fillSection(std::string &binary, std::string_view section, std::string_view contents,
                 std::string_view origin);

/// A section of the running program. It stays mapped for good.
std::string_view ownSection(std::string_view section);

} // namespace zerocc::plan

#endif // ZEROCC_RUNTIME_FORMATS_BINARY_H
