// Holds out whole rows of the data, where one was repeated or became several documents.

#include "runtime/base/Error.h"
#include "runtime/base/Sweep.h"
#include "runtime/data/DocumentSpool.h"
#include "runtime/data/Permutation.h"

#include <vector>

namespace zerocc::runtime {
namespace {

/// A bit for each row of the data: whether any document came from it.
std::vector<bool> markOrigins(const Documents &documents) {
  constexpr uint64_t kMostRows = uint64_t{1} << 34;
  std::vector<bool> present;
  Sweep sweep(documents.origins);
  for (size_t index = 0; index < documents.origins.size(); sweep.reach(++index)) {
    uint64_t origin = documents.origins[index];
    if (origin >= kMostRows)
      fail("'--val_size' can split data of {} rows at most; give --eval_data", kMostRows);
    if (origin >= present.size())
      present.resize(origin + 1);
    present[origin] = true;
  }
  return present;
}

} // namespace

int64_t countOrigins(const Documents &documents) {
  return std::ranges::count(markOrigins(documents), true);
}

DocumentSplit splitByOrigin(const Documents &documents, int64_t count, uint64_t key,
                            const std::filesystem::path &scratchFolder) {
  std::vector<bool> isTrained = markOrigins(documents);
  for (uint64_t draw = 0; count > 0; ++draw) {
    uint64_t origin = permute(draw, isTrained.size(), key);
    count -= isTrained[origin] ? 1 : 0;
    isTrained[origin] = false;
  }

  auto held = std::make_shared<DocumentSpool>(scratchFolder, documents.isText);
  auto rest = std::make_shared<DocumentSpool>(scratchFolder, documents.isText);
  Sweep ids(documents.ids), labels(documents.labels);
  Sweep ends(documents.ends), origins(documents.origins);
  for (size_t index = 0; index < documents.ends.size(); ++index) {
    uint64_t start = documents.start(index), length = documents.length(index);
    DocumentSpool &part = isTrained[documents.origins[index]] ? *rest : *held;
    part.append(documents.ids.subspan(start, length), documents.labels.subspan(start, length));

    ids.reach(start);
    labels.reach(start);
    ends.reach(index);
    origins.reach(index);
  }

  DocumentSplit split{held->finish(), rest->finish()};
  split.held.description = split.rest.description = documents.description;
  return split;
}

} // namespace zerocc::runtime
