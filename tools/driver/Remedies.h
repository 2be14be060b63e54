// Suggests changes for a job that does not fit in memory.

#ifndef ZEROCC_TOOLS_DRIVER_REMEDIES_H
#define ZEROCC_TOOLS_DRIVER_REMEDIES_H

#include "compiler/Options.h"

#include <functional>

namespace zerocc {

/// The changes, each enough alone, under which a job that needs `needBytes` fits its limit. Each is
/// tried through `fits`. The shape of the batch is left alone unless the model is `reshapable`.
/// `longestRow` is the length that fits, or 0.
std::vector<std::string> findRemedies(const Options &options, int64_t needBytes, bool reshapable,
                                      int64_t longestRow,
                                      const std::function<bool(const Options &)> &fits);

} // namespace zerocc

#endif // ZEROCC_TOOLS_DRIVER_REMEDIES_H
