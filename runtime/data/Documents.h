// Documents that no token file holds: those of JSON rows, and the two parts of a split.

#ifndef ZEROCC_RUNTIME_DATA_DOCUMENTS_H
#define ZEROCC_RUNTIME_DATA_DOCUMENTS_H

#include "runtime/formats/TokenFile.h"

#include <cstdint>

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
