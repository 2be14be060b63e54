#ifndef ZEROCC_RUNTIME_WEIGHTS_MODELWRITER_H
#define ZEROCC_RUNTIME_WEIGHTS_MODELWRITER_H

#include "runtime/exec/Arena.h"
#include "runtime/weights/Safetensors.h"

namespace zerocc::runtime {

/// Writes the trained model, or under LoRA only its adapter, as transformers or PEFT would.
///
/// It is made before the ranks start, which checks what it can. One rank then calls `begin`, any
/// rank may `save` a bucket, and one calls `commit`; until then the weights have a temporary name.
class ModelWriter {
public:
  /// `modelFolder`, which may be empty, supplies the tokenizer.
  ModelWriter(const plan::Plan &plan, std::filesystem::path outputFolder,
              std::filesystem::path modelFolder);

  /// A writer of the same model to another folder.
  ModelWriter into(const std::filesystem::path &folder) const;

  void begin() const;
  void save(const plan::Save &save, const Arena &arena) const;
  void commit() const;
  /// Instead of `commit`, after a failure.
  void discard() const;

  /// Fills the span with a parameter's values from element `first` on.
  using Source = std::function<void(size_t parameter, int64_t first, std::span<float>)>;
  /// Does all of the above in one process.
  void writeAll(const Source &source) const;

  /// Unless empty, it replaces the chat template of the model's tokenizer.
  std::string chatTemplate;

private:
  void layOutTensors();
  void checkCoverage() const;
  std::filesystem::path weights() const;
  std::filesystem::path partialWeights() const { return weights() += ".partial"; }

  const plan::Plan &plan;
  std::filesystem::path outputFolder, modelFolder;
  bool adapterOnly;
  std::string header, config;
  std::vector<std::optional<uint64_t>> offsets; // in the file's data, by parameter
  std::vector<std::pair<uint64_t, const plan::Buffer *>> buffers;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_WEIGHTS_MODELWRITER_H
