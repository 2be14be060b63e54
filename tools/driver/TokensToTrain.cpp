// Finds the tokens to train in a checkpoint, or from the data and the model's weights.

#include "tools/driver/TokensToTrain.h"

#include "compiler/config/Field.h"
#include "compiler/import/Lora.h"
#include "runtime/data/Dataset.h"
#include "runtime/data/Hub.h"
#include "runtime/data/Tokenizer.h"
#include "runtime/weights/UntrainedTokens.h"

#include "llvm/Support/SaveAndRestore.h"

#include <fmt/format.h>

namespace fs = std::filesystem;

namespace zerocc {
namespace {

runtime::TokenDescription describeData(const runtime::RunFlags &run,
                                       const runtime::Tokenizer &tokenizer) {
  // The binary gives the same warnings.
  llvm::SaveAndRestore quiet(warns, false);

  const std::string &name = run.data.empty() ? run.dataFlags.dataset : run.data;
  fs::path tokens = name;
  if (run.data.empty())
    tokens = tokenizer.tokenizeDatasets(name, run.seed);
  else if (runtime::needsTokenizing(name))
    tokens = tokenizer.tokenize(name);
  else if (!runtime::isTokenFile(MappedFile(name)))
    return {};
  return {runtime::readTokenFile(tokens, name, INT64_MAX).description, name};
}

/// Weights that do not fit the model are left for the binary to refuse.
std::vector<int64_t> findUntrained(graph::ParameterOp head, const fs::path &folder,
                                   const runtime::TokenDescription &tokens) {
  runtime::StoredTensors weights(folder, "model");
  for (const std::string &name : namesOf(head))
    if (auto found = weights.byName.find(name); found != weights.byName.end()) {
      const runtime::StoredTensor &tensor = found->second;
      if (tensor.floatType() && tensor.holdsNumbers() &&
          head.getType().getShape().equals(tensor.shape))
        return runtime::UntrainedTokens(tensor, tokens).used;
    }
  return {};
}

/// A LoRA checkpoint is an adapter too.
std::vector<int64_t> tokensOfCheckpoint(const fs::path &checkpoint) {
  std::vector<int64_t> tokens;
  if (!fs::exists(checkpoint / "adapter_config.json"))
    return tokens;

  Field listed = Field::read(checkpoint / "adapter_config.json")["trainable_token_indices"];
  if (listed.isSet())
    for (const Field &token : listed[listed.keys().front()].elements())
      tokens.push_back(token.integer(0, INT32_MAX));
  return tokens;
}

} // namespace

void addUntrainedTokens(LoraFlags &flags, const runtime::RunFlags &run, mlir::ModuleOp model,
                        const std::string &folder, runtime::DataShape shape,
                        const runtime::AddedTokens &added) {
  std::optional<TokenMatrices> matrices = findTokenMatrices(model);
  if (!matrices || run.trainFromScratch)
    return;

  std::vector<int64_t> tokens;
  if (!run.checkpoints.exportFrom.empty()) {
    tokens = tokensOfCheckpoint(run.checkpoints.exportFrom);
  } else {
    fs::path weights = runtime::fetchModel(folder, /*withWeights=*/true);
    fs::path tools = fs::read_symlink("/proc/self/exe").parent_path();
    runtime::TokenDescription description = describeData(
        run, {run.dataFlags, shape, weights, flags.adapter.value_or(""), tools, added});
    if (!description.learntTokens.empty())
      tokens = findUntrained(model.lookupSymbol<graph::ParameterOp>(matrices->head), weights,
                             description);
  }

  if (!tokens.empty())
    flags.tokens = fmt::format(
        "{}{}", flags.tokens ? llvm::StringRef(*flags.tokens).trim("[] ").str() + "," : "",
        fmt::join(tokens, ","));
}

} // namespace zerocc
