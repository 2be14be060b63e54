// Saves a trained model or adapter for transformers or PEFT.

#ifndef ZEROCC_RUNTIME_WEIGHTS_MODELWRITER_H
#define ZEROCC_RUNTIME_WEIGHTS_MODELWRITER_H

#include "runtime/base/Json.h"
#include "runtime/exec/Arena.h"
#include "runtime/formats/Safetensors.h"
#include "runtime/weights/Companions.h"

namespace zerocc::runtime {

/// The config.json or adapter_config.json in a plan, which `name` stands for in messages.
json::object parsePlanConfig(std::string_view text, std::string_view name);

/// Writes the trained model, or under LoRA only its adapter, as transformers or PEFT would.
///
/// It is made before the ranks start, which checks what it can. One rank then calls `begin`, any
/// rank may `save` a bucket, and one calls `commit`; until then the weights have a temporary name.
/// Weights that are not finite in the training type are refused.
class ModelWriter {
public:
  /// `modelFolder`, which may be empty, supplies the tokenizer.
  ModelWriter(const plan::Plan &plan, std::filesystem::path outputFolder,
              std::filesystem::path modelFolder);

  /// Refuses a plan that would leave a tensor of the file unwritten. One that only evaluates may.
  void checkCoverage() const;

  /// Adds the tokenizer, the chat template and the stop tokens that go with the data.
  void describeTokens(const TokenDescription &tokens);

  /// A writer of the same model to another folder.
  ModelWriter into(const std::filesystem::path &folder) const;

  bool isAdapter() const { return adapterOnly; }
  /// The size of the file of weights, and of all files together.
  uint64_t weightBytes() const { return header.size() + dataBytes; }
  uint64_t bytes() const;

  void begin() const;
  void save(const plan::Save &save, const Arena &arena) const;
  void commit() const;

  /// Fills the span with a parameter's values from element `first` on.
  using Source = std::function<void(size_t parameter, int64_t first, std::span<float>)>;
  /// Does all of the above in one process.
  void writeAll(const Source &source) const;

private:
  void layOutTensors();
  /// Stores elements in the training type, from the parameter's element `first` on.
  void write(const OffsetFile &file, size_t parameter, int64_t first,
             std::span<const std::byte> elements) const;
  std::filesystem::path weights() const;
  std::filesystem::path partialWeights() const { return weights() += ".partial"; }

  const plan::Plan &plan;
  std::filesystem::path outputFolder, modelFolder;
  bool adapterOnly;
  std::string header, config;
  Companions companions;
  uint64_t dataBytes = 0;
  std::vector<std::optional<uint64_t>> offsets; // in the file's data, by parameter
  std::vector<std::pair<uint64_t, const plan::Buffer *>> buffers;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_WEIGHTS_MODELWRITER_H
