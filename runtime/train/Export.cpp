// Exports a checkpoint as a model folder.

#include "runtime/train/Export.h"

#include "runtime/base/Error.h"
#include "runtime/base/ModelFolder.h"
#include "runtime/checkpoint/State.h"
#include "runtime/launch/Launcher.h"
#include "runtime/train/Resume.h"
#include "runtime/train/Settings.h"

#include <fcntl.h>

namespace zerocc::runtime {
namespace {

void checkExportable(const Checkpoint &checkpoint, const plan::Plan &plan,
                     const InitialWeights &weights) {
  // Only the trained weights are wanted, whatever trained them and wherever they started.
  Manifest::Tensors tensors = describeTensors(plan, weights);
  for (auto &[name, tensor] : tensors)
    if (auto saved = checkpoint.manifest.tensors.find(name);
        saved != checkpoint.manifest.tensors.end() && !saved->second.optimizer.empty() &&
        !tensor.optimizer.empty()) {
      tensor.optimizer = saved->second.optimizer;
      tensor.checksum.reset();
    }
  checkTensors(checkpoint, tensors, weights.origin());

  // The configs are the plan's, and with another 'lora_alpha' the same weights are another model.
  for (const Change &change : findChanges(checkpoint.manifest, describeModel(plan)))
    if (isModelSetting(change.name) && !change.name.ends_with("/lora_dropout"))
      fail("{}: {}; export it with the model, the new tokens and the LoRA flags that it was "
           "trained with",
           checkpoint.folder.string(), change.wording());
}

TokenDescription describeTokens(const Checkpoint &checkpoint) {
  TokenDescription tokens(readStoredFile(checkpoint, kDescriptionName), checkpoint.folder);

  // Those of the first release hold only the template.
  if (std::string source = readStoredFile(checkpoint, "chat_template.jinja"); !source.empty())
    tokens.chatTemplates["default"] = source;
  return tokens;
}

} // namespace

void writeModelOf(const Checkpoint &checkpoint, const plan::Plan &plan,
                  const InitialWeights &weights, const ModelWriter &writer) {
  CheckpointReader reader(checkpoint);
  writer.writeAll([&](size_t index, int64_t first, std::span<float> values) {
    const plan::Parameter &parameter = *plan.parameters()->Get(index);
    if (!parameter.trainable())
      return weights.read(index, first, values);
    std::span<std::byte> out = std::as_writable_bytes(values);
    reader.read(masterKey(parameter), first * sizeof(float), out.size(),
                [&](uint64_t offset, std::span<const std::byte> bytes) {
                  std::ranges::copy(bytes, &out[offset]);
                });
  });
}

void draftModelOf(const std::filesystem::path &checkpoint, const Job &job) {
  namespace fs = std::filesystem;
  if (fs::exists(checkpoint / kManifestName))
    return writeModelOf(Checkpoint(checkpoint), job.plan, job.weights, job.writer);

  // Under `--save_only_model` it is the model.
  for (const fs::path &file : modelFilesIn(checkpoint)) {
    fs::path copy = job.output.draft() / file.filename();
    fs::copy(file, copy, fs::copy_options::recursive);
    OffsetFile(copy, O_RDONLY).sync();
  }
}

void exportCheckpoint(const plan::Plan &plan, const RunFlags &flags) {
  // A launcher's processes would otherwise all write one file.
  if (!isFirstProcess())
    return;
  Checkpoint checkpoint(flags.checkpoints.exportFrom);
  ModelFiles model(plan, flags, /*isKeeper=*/true);
  checkExportable(checkpoint, plan, model.weights);
  model.writer.describeTokens(describeTokens(checkpoint));

  model.output.startDraft();
  try {
    model.output.checkRoom(model.writer.bytes(), model.writer.weightBytes(), "the model");
    writeModelOf(checkpoint, plan, model.weights, model.writer);
  } catch (...) {
    model.output.discardDraft();
    throw;
  }
  model.output.replaceModel();
  fmt::print("wrote the model of step {} to {}\n", checkpoint.manifest.step,
             model.output.path().string());
}

} // namespace zerocc::runtime
