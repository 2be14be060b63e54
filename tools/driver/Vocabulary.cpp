// Counts the tokens as LLaMA-Factory does, and rounds up as it does.

#include "tools/driver/Vocabulary.h"

#include "compiler/import/Lora.h"
#include "passes/graph/AdapterNames.h"
#include "runtime/base/Error.h"
#include "runtime/data/Tokenizer.h"
#include "runtime/formats/Safetensors.h"

#include "llvm/Support/JSON.h"

namespace fs = std::filesystem;

namespace zerocc {

static void addTokens(runtime::AddedTokens &tokens, const char *flag, llvm::StringRef list,
                      bool special) {
  if (list.empty())
    return;
  if (!llvm::json::isUTF8(list))
    fail("'{}' is not valid UTF-8; type it again", flag);

  for (llvm::StringRef word : llvm::split(list, ',')) {
    if (word.trim().empty())
      fail("'{}' has an empty token; give tokens with one comma between them", flag);
    if (llvm::any_of(tokens, [&](auto &token) { return token.text == word.trim(); }))
      fail("'{}' has {}, which is named twice; name it once", flag, word.trim().str());

    plan::AddedTokenT &token = tokens.emplace_back();
    token.text = word.trim();
    token.special = special;
  }
}

/// Of the embedding or the head that an adapter has trained whole, or 0.
static int64_t rowsOfAdapter(const fs::path &folder, const TokenMatrices &matrices) {
  if (!fs::exists(folder / "adapter_model.safetensors"))
    return 0; // whoever loads it says so

  runtime::StoredTensors tensors(folder, "adapter_model");
  for (const std::string &name : {savedName(matrices.embedding), savedName("lm_head.weight")})
    if (auto found = tensors.byName.find(name);
        found != tensors.byName.end() && !found->second.shape.empty())
      return found->second.shape[0];
  return 0;
}

Vocabulary resolveVocabulary(const CompileFlags &flags, const Model &model,
                             const fs::path &folder) {
  Vocabulary vocabulary;
  addTokens(vocabulary.added, "--add_tokens", flags.vocabulary.plainTokens, false);
  addTokens(vocabulary.added, "--add_special_tokens", flags.vocabulary.specialTokens, true);
  bool isAsked = flags.vocabulary.resizes || !vocabulary.added.empty();
  if (isAsked && !model.isConfig)
    fail("'--resize_vocab' and new tokens need a model of a built-in family; resize this one "
         "before it is exported");
  if (!model.isConfig || !(isAsked || flags.lora.adapter))
    return vocabulary;

  mlir::OwningOpRef<mlir::ModuleOp> module = model.build(1, 1);
  TokenMatrices matrices = findTokenMatrices(*module).value();
  int64_t stored = *graph::kVocabularyAttr.get(*module), needed = stored;
  if (flags.lora.adapter)
    needed = std::max(needed, rowsOfAdapter(*flags.lora.adapter, matrices));

  if (isAsked) {
    constexpr int64_t kMultiple = 64;
    runtime::ExtendedTokenizer tokenizer(
        runtime::tokenizerFolder(folder, flags.lora.adapter.value_or("")), vocabulary.added);
    vocabulary.isResized = flags.vocabulary.resizes || !tokenizer.newIds.empty();
    if (tokenizer.size > needed)
      needed = static_cast<int64_t>(llvm::alignTo(tokenizer.size, kMultiple));
  }

  if (needed > stored) {
    vocabulary.size = needed;
    vocabulary.isResized = true;
  }
  if (vocabulary.isResized)
    vocabulary.parameters = {matrices.embedding, "lm_head.weight", "lm_head.bias"};
  return vocabulary;
}

} // namespace zerocc
