// Which layers get LoRA factors, from the flags and from a PEFT adapter.

#ifndef ZEROCC_COMPILER_IMPORT_LORA_H
#define ZEROCC_COMPILER_IMPORT_LORA_H

#include "compiler/Options.h"
#include "compiler/config/CompileFlags.h"
#include "dialects/graph/Graph.h"

#include "mlir/IR/BuiltinOps.h"

namespace zerocc {

/// A matrix that a matmul reads as its right operand, other than the head.
struct LinearLayer {
  std::string weight;
  /// Whether the weight is stored in x out, as GPT-2's are.
  bool fanInFanOut = false;
};

/// The weights that have a row for each token. With tied weights, or in a reward model, the two
/// are the same.
struct TokenMatrices {
  std::string embedding, head;
};

bool isRewardModel(mlir::ModuleOp model);

/// None unless the model is a language model.
std::optional<TokenMatrices> findTokenMatrices(mlir::ModuleOp model);

struct Lora {
  LoraOptions options;
  /// The layers that `options.targets` names.
  std::vector<LinearLayer> layers;
  /// The adapter's tensors that start from the model's.
  std::vector<plan::StartT> starts;
  /// The text of adapter_config.json for the trained adapter.
  std::string adapterConfig;
  /// The absolute path of the adapter to continue, or empty.
  std::string adapterPath;
};

/// Returns nothing for the other kinds of fine-tuning. `baseModel` is recorded in the adapter's
/// config.
std::optional<Lora> resolveLora(const LoraFlags &flags, mlir::ModuleOp model,
                                const std::string &baseModel);

/// Its name and its aliases.
std::vector<std::string> namesOf(graph::ParameterOp parameter);
/// All that a file may call it whole: those, and the name under which Mixtral keeps a router.
std::vector<std::string> storedNamesOf(graph::ParameterOp parameter);

/// A weight's name without `.weight`.
std::string moduleOf(std::string_view weight);

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_LORA_H
