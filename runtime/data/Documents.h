#ifndef ZEROCC_RUNTIME_DATA_DOCUMENTS_H
#define ZEROCC_RUNTIME_DATA_DOCUMENTS_H

#include "runtime/data/WatchedFile.h"

#include <cstdint>
#include <memory>
#include <span>

namespace zerocc::runtime {

constexpr int32_t kIgnoredLabel = -100;

struct DataShape {
  int64_t rowLength;
  /// Tokens lie below it; 0 leaves them unbounded.
  int64_t vocabulary;

  bool allows(int64_t token, bool asLabel) const {
    return (token >= 0 && token < (vocabulary > 0 ? vocabulary : INT32_MAX)) ||
           (asLabel && token == kIgnoredLabel);
  }
  [[noreturn]] void failOutside(std::string_view place, std::string_view token) const;
};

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

/// Copies the documents of `count` random origins, and those of the others, into nameless files.
struct DocumentSplit {
  Documents held, rest;
};
int64_t countOrigins(const Documents &documents);
DocumentSplit splitByOrigin(const Documents &documents, int64_t count, uint64_t key,
                            const std::filesystem::path &scratchFolder);

/// Whether a .jsonl file is for `readTokenRows`: its first row has `input_ids`, or is no row.
bool holdsTokenRows(const MappedFile &file);

/// Reads the first `most` rows of `input_ids`, `labels` and masks into nameless files in
/// `scratchFolder`.
Documents readTokenRows(const MappedFile &file, const std::string &name, DataShape shape,
                        int64_t most, const std::filesystem::path &scratchFolder);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_DOCUMENTS_H
