// Finds a plan's tensors in the files of a model or an adapter, and checks them.

#ifndef ZEROCC_RUNTIME_WEIGHTS_TENSORMATCHER_H
#define ZEROCC_RUNTIME_WEIGHTS_TENSORMATCHER_H

#include "runtime/formats/Safetensors.h"

#include <set>

namespace zerocc::runtime {

using TensorNames = std::vector<std::string_view>;

/// A parameter's or a buffer's.
TensorNames namesOf(const auto &tensor) {
  TensorNames names{plan::text(tensor.name())};
  for (const flatbuffers::String *alias : plan::items(tensor.aliases()))
    names.push_back(plan::text(alias));
  return names;
}

class TensorMatcher {
public:
  /// `tensors` must outlive it.
  explicit TensorMatcher(const StoredTensors &tensors) : tensors(tensors) {}

  /// The tensor for `parameter`, under any of `names`. If it `mayGrow`, it may have too few rows.
  StoredTensor take(const TensorNames &names, const plan::Parameter &parameter, bool mayGrow);

  /// The pieces of `parameter`. None if it has none, or if the files hold it whole.
  std::vector<StoredTensor> takePieces(const plan::Parameter &parameter);

  /// A buffer is a constant of the plan, so weights cannot bring another.
  void takeBuffers(const plan::Model &model);

  /// Lets the tensors of a module go unused.
  void passOver(std::string_view module);

  /// Fails if the files hold anything that was not taken.
  void refuseRest() const;

private:
  const StoredTensors &tensors;
  std::set<std::string_view> known;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_WEIGHTS_TENSORMATCHER_H
