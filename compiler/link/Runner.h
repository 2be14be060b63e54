// A copy of a target's runner, on its way to becoming a training binary.

#ifndef ZEROCC_COMPILER_LINK_RUNNER_H
#define ZEROCC_COMPILER_LINK_RUNNER_H

#include "runtime/formats/Plan_generated.h"

#include <filesystem>
#include <string>
#include <vector>

namespace zerocc {

/// See runtime/formats/Binary.h. Failures throw an Error.
class Runner {
public:
  explicit Runner(plan::Target target);

  /// `lib/zerocc` beside the tools' `bin`. A wheel also keeps oneDNN there.
  static std::filesystem::path folder();
  static std::filesystem::path pathFor(plan::Target target);

  void fill(std::string_view section, std::string_view contents);

  /// Where the binary looks for libraries, after LD_LIBRARY_PATH and before the system's folders.
  void setLibraryFolders(const std::vector<std::filesystem::path> &folders);

  /// A failure leaves an older `output` whole.
  void write(const std::filesystem::path &output) const;

private:
  std::filesystem::path path;
  std::string bytes;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_LINK_RUNNER_H
