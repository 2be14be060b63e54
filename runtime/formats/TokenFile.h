// The token files that zerocc-tokenize writes. docs/reference/formats.md has the layout.

#ifndef ZEROCC_RUNTIME_FORMATS_TOKENFILE_H
#define ZEROCC_RUNTIME_FORMATS_TOKENFILE_H

#include "runtime/base/WatchedFile.h"

#include <cstdint>
#include <memory>
#include <span>

namespace zerocc::runtime {

/// Tokens in mapped files, before they are laid out in rows.
struct Documents {
  /// Text is its own labels, and may be split anywhere. Otherwise the documents are examples.
  bool isText = false;
  std::span<const int32_t> ids, labels;
  /// Where each document ends in `ids`.
  std::span<const uint64_t> ends;
  /// For each document, the row of the data that it came from. Empty if no two share one.
  std::span<const uint64_t> origins;
  /// The JSON of a `TokenDescription`, or empty.
  std::string description;

  /// The arrays lie in one of these.
  std::shared_ptr<const WatchedFile> file;
  std::shared_ptr<const void> storage;

  uint64_t start(size_t index) const { return index == 0 ? 0 : ends[index - 1]; }
  uint64_t length(size_t index) const { return ends[index] - start(index); }
};

bool isTokenFile(const MappedFile &file);

/// Reads what zerocc-tokenize made of the first `most` rows. Errors call it `name`.
Documents readTokenFile(const std::filesystem::path &path, const std::string &name, int64_t most);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FORMATS_TOKENFILE_H
