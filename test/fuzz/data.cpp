// A token file, or else rows of input_ids, through every layout of rows.

#include "runtime/base/Error.h"
#include "runtime/data/Dataset.h"
#include "test/fuzz/Fuzz.h"

void zerocc::fuzz(std::string_view bytes) {
  using namespace runtime;
  constexpr DataShape kShape{.rowLength = 4, .vocabulary = 100};
  std::filesystem::path path = fuzzFile("rows.jsonl", bytes);
  auto needsPython = [](const std::filesystem::path &) -> std::filesystem::path {
    fail("the tool would read it");
  };
  for (DataOptions options : {DataOptions{.packing = false}, DataOptions{.packing = true},
                              DataOptions{.neat = true, .packingGroup = 3, .maxSamples = 5}}) {
    options.scratchFolder = path.parent_path();
    Dataset data(path, kShape, needsPython, options);
    for (int64_t index = 0; index < data.size(); ++index) {
      int64_t length = 0;
      for (Dataset::Piece piece : data.pieces(data.row(index)))
        for (size_t at = 0; at < piece.ids.size(); ++at)
          if (++length > kShape.rowLength || !kShape.allows(piece.ids[at], false) ||
              !kShape.allows(piece.labels[at], true))
            throw std::logic_error("a row would reach outside the plan's buffers");
    }
  }
}
