// Copies a model's weights, with some tensors exchanged for others of any shape.

#ifndef ZEROCC_TOOLS_DRIVER_REPLACETENSORS_H
#define ZEROCC_TOOLS_DRIVER_REPLACETENSORS_H

#include "runtime/formats/Safetensors.h"

namespace zerocc {

struct Replacement {
  /// The tensor whose file and type the new one takes, and which goes if it has the same name.
  runtime::StoredTensor like;
  runtime::StoredTensor values;
};

/// Writes the files of `weights`, and their index if they have one, to `folder`. `replacements` are
/// by name, and hold floats.
void copyWeights(const runtime::StoredTensors &weights,
                 const std::map<std::string, Replacement> &replacements,
                 const std::filesystem::path &folder);

/// The hub's cache has files that their owner may not write.
void copyForWriting(const std::filesystem::path &file, const std::filesystem::path &folder);

} // namespace zerocc

#endif // ZEROCC_TOOLS_DRIVER_REPLACETENSORS_H
