// Collects documents on the disk rather than in memory.

#ifndef ZEROCC_RUNTIME_DATA_DOCUMENTSPOOL_H
#define ZEROCC_RUNTIME_DATA_DOCUMENTSPOOL_H

#include "runtime/data/Documents.h"
#include "runtime/data/Spool.h"

namespace zerocc::runtime {

/// Gathers documents in nameless files. It must be held by a shared pointer, which they keep.
class DocumentSpool : public std::enable_shared_from_this<DocumentSpool> {
public:
  DocumentSpool(const std::filesystem::path &folder, bool isText)
      : isText(isText), ids(folder), labels(folder), ends(folder) {}

  void append(std::span<const int32_t> documentIds, std::span<const int32_t> documentLabels) {
    ids.append(documentIds);
    if (!isText)
      labels.append(documentLabels);
    ends.append(ids.size());
  }
  uint64_t size() const { return ends.size(); }

  Documents finish() {
    std::span<const int32_t> allIds = ids.finish();
    return {.isText = isText,
            .ids = allIds,
            .labels = isText ? allIds : labels.finish(),
            .ends = ends.finish(),
            .storage = shared_from_this()};
  }

private:
  bool isText;
  Spool<int32_t> ids, labels;
  Spool<uint64_t> ends;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_DOCUMENTSPOOL_H
