// Finds the longest row with which a job fits.

#ifndef ZEROCC_COMPILER_LONGESTROW_H
#define ZEROCC_COMPILER_LONGESTROW_H

#include "compiler/Pipeline.h"

namespace zerocc {

/// A length from `shortest` to `longest` that fits, where 3% more do not; or 0 if there is none.
int64_t findLongestRow(ModelOfLength build, const Options &options, int64_t shortest,
                       int64_t longest);

} // namespace zerocc

#endif // ZEROCC_COMPILER_LONGESTROW_H
