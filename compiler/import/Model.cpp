// Tells which kind of model a path holds, and hands it to that importer.

#include "compiler/import/Model.h"

#include "runtime/base/File.h"
#include "runtime/formats/Archive.h"

namespace fs = std::filesystem;

namespace zerocc {

Model openModel(const fs::path &path, mlir::MLIRContext &context, const BuildOptions &options) {
  if (!fs::exists(path))
    fail("{}: no such file or folder; MODEL must be a Hugging Face folder, a hub name, a "
         "config.json, or a .pt2 or .mlir file",
         path.string());
  bool isMlir = lowerExtension(path) == ".mlir" && !fs::is_directory(path);
  if (options.embeddingNoise > 0 && (isMlir || runtime::isArchive(path)))
    fail("{}: '--neftune_noise_alpha' needs a model of a built-in family; leave it out",
         path.string());
  if (plan::learnsPreferences(options.objective) && (isMlir || runtime::isArchive(path)))
    fail("{}: has a loss of its own, and '--stage' {} needs a model of a built-in family",
         path.string(), plan::stageName(options.objective));

  if (runtime::isArchive(path))
    return importArchive(path, context, options);
  fs::path file = fs::is_directory(path) ? path / "config.json" : path;
  // transformers would apply the adapter, even if the folder also holds a model.
  if (fs::exists(path / "adapter_config.json"))
    fail("{}: {}; give {} as MODEL, and this folder as --adapter_name_or_path", path.string(),
         fs::exists(file) ? "holds an adapter beside the model" : "is an adapter",
         fs::exists(file) ? file.string() : "its base model");
  if (!isMlir && lowerExtension(file) != ".json")
    fail("{}: is not a kind of model that zerocc reads; give a Hugging Face folder, a config.json, "
         "a .pt2 file from torch.export.save or a .mlir file",
         path.string());

  constexpr size_t kMostBytes = size_t{64} << 20;
  MappedFile contents(file);
  if (contents.bytes().size() > kMostBytes)
    fail("{}: is larger than the limit of {} MiB for a model; keep weights in model.safetensors",
         file.string(), kMostBytes >> 20);
  std::string text(withoutByteOrderMark(contents.bytes()));
  Model model = isMlir ? importMlir(std::move(text), file.string(), context, options)
                       : importConfig(std::move(text), file.string(), context, options);
  // The hub's cache links each file to a blob elsewhere, so only the folder is resolved.
  if (isMlir || file.filename() == "config.json")
    model.folder = fs::canonical(fs::absolute(file).parent_path());
  return model;
}

} // namespace zerocc
