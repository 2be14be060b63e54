// Chooses the shorter row lengths that a plan is also compiled for.

#include "compiler/RowLengths.h"

#include "runtime/base/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <set>

namespace zerocc {
namespace {

std::vector<int64_t> halvingsOf(int64_t longest) {
  constexpr int64_t kShortest = 128, kMultiple = 64;
  // Each takes about as long to generate code for as the longest.
  constexpr size_t kMostHalvings = 2;
  std::vector<int64_t> lengths;
  for (int64_t half = longest / 2; half >= kShortest && lengths.size() < kMostHalvings; half /= 2)
    lengths.push_back(llvm::alignTo(half, kMultiple));
  return lengths;
}

std::vector<int64_t> parseLengths(llvm::StringRef list, int64_t longest) {
  constexpr size_t kMostLengths = 16;
  std::set<int64_t, std::greater<>> lengths{longest};
  for (llvm::StringRef word : llvm::split(list, ',')) {
    int64_t length = 0;
    if (word.trim().getAsInteger(10, length) || length < 1 || length > longest)
      fail("'--row_lengths' is '{}'; make it auto, off, or lengths from 1 to the '--cutoff_len' of "
           "{} with commas between them",
           list.str(), longest);
    lengths.insert(length);
  }
  if (lengths.size() > kMostLengths)
    fail("'--row_lengths' and '--cutoff_len' make {} lengths, and the limit is {}; name fewer",
         lengths.size(), kMostLengths);
  return {std::next(lengths.begin()), lengths.end()};
}

} // namespace

ShorterRows chooseShorterRows(llvm::StringRef flag, const Options &options, bool resizes) {
  if (flag.equals_insensitive("off") || flag.equals_insensitive("false")) // YAML reads off as false
    return {};
  if (flag.equals_insensitive("auto")) {
    // Packed rows are full. Whether a length fits depends on the layout, and it changes last bits.
    if (!resizes || options.neatPacking || options.reproducible)
      return {};
    return {halvingsOf(options.rowLength)};
  }
  std::vector<int64_t> lengths = parseLengths(flag, options.rowLength);
  if (!lengths.empty() && !resizes)
    fail("'--row_lengths' is '{}', but an exported model or one in MLIR has one row length; drop "
         "the flag",
         flag.str());
  return {std::move(lengths), /*named=*/true};
}

} // namespace zerocc
