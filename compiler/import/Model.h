// The way in for a model: from a path to a module in `graph`.

#ifndef ZEROCC_COMPILER_IMPORT_MODEL_H
#define ZEROCC_COMPILER_IMPORT_MODEL_H

#include "compiler/config/Resolve.h"
#include "compiler/import/Quantized.h"

#include "mlir/IR/BuiltinOps.h"

namespace zerocc {

/// A model that has been read but not yet given its micro-batch. No weights are read.
struct Model {
  /// The absolute path of the folder that should hold the weights, or empty.
  std::string folder;
  /// The text of config.json, or of the .mlir file.
  std::string text;
  bool isConfig = false;
  /// Set for a torch.export archive: its inputs, its buffers and whether it has the weights.
  std::shared_ptr<const plan::ModelT> exported;
  /// A parameter that was drawn when the model was exported, as a new head's are, or empty.
  std::string untrained;
  std::optional<Prequantized> quantized;
  BatchLimits limits;
  /// What a config says of its positions, for a warning about longer rows.
  std::string positionsStatement;
  /// Returns a verified module for micro-batches of rows x length, within `limits`.
  std::function<mlir::OwningOpRef<mlir::ModuleOp>(int64_t rows, int64_t length)> build;
};

/// Choices for the built-in families. A .mlir file must have made them itself.
struct BuildOptions {
  /// Whether attention is masked by the `segments` input. Causal rows that are padded on the right
  /// do not need that, and it keeps attention off cuDNN.
  bool segments = false;
  /// NEFTune's alpha; 0 adds no noise to the embeddings.
  double embeddingNoise = 0;
  /// Replaces the config's `vocab_size`, unless it is 0.
  int64_t vocabulary = 0;
  /// The weight of a mixture's balance loss. Absent, the config says.
  std::optional<double> balanceCoefficient = {};
  /// With pairs, `Model::build` counts those, and makes two rows for each.
  plan::Objective objective = plan::Objective::Unnamed;
  std::string pairLoss = "sigmoid";
};

/// Opens a Hugging Face folder, a bare config.json, a torch.export archive or a .mlir file.
Model openModel(const std::filesystem::path &path, mlir::MLIRContext &context,
                const BuildOptions &options = {});

/// In both, `file` names the source in messages.
Model importConfig(std::string text, const std::string &file, mlir::MLIRContext &context,
                   const BuildOptions &options = {});
Model importMlir(std::string text, const std::string &file, mlir::MLIRContext &context,
                 const BuildOptions &options = {});

Model importArchive(const std::filesystem::path &path, mlir::MLIRContext &context,
                    const BuildOptions &options = {});

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_MODEL_H
