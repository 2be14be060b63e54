// Merging copies the model's files and then rewrites each adapted weight where it lies, so the
// result keeps the original's shards and types.

#include "compiler/import/Lora.h"
#include "compiler/import/Model.h"
#include "dialects/graph/Graph.h"
#include "passes/graph/Head.h"
#include "runtime/data/Hub.h"
#include "runtime/formats/Safetensors.h"
#include "runtime/weights/Companions.h"
#include "tools/driver/Commands.h"

#include "llvm/ADT/ScopeExit.h"

#include <fmt/format.h>

#include <fcntl.h>
#include <set>
#include <unistd.h>

namespace fs = std::filesystem;

namespace zerocc {
namespace {

using runtime::StoredTensor;
using runtime::StoredTensors;
using Shape = std::vector<int64_t>;

/// Removes the tensor with the first of `names` from `tensors`, and checks it.
StoredTensor take(StoredTensors &tensors, const std::vector<std::string> &names,
                  const Shape &shape) {
  for (const std::string &name : names) {
    auto entry = tensors.byName.extract(name);
    if (!entry)
      continue;
    const StoredTensor &tensor = entry.mapped();
    if (tensor.shape != shape || !tensor.floatType() ||
        std::cmp_not_equal(tensor.bytes,
                           shape[0] * shape[1] * plan::byteWidth(*tensor.floatType())))
      fail("{}: '{}' is [{}] of {} in {} bytes, but should be [{}] floats; check that the model, "
           "the adapter and their configs belong together",
           tensor.file->path().string(), name, fmt::join(tensor.shape, ", "), tensor.typeName,
           tensor.bytes, fmt::join(shape, ", "));
    return tensor;
  }
  fail("{}: has no tensor '{}'; check that the model, the adapter and their configs belong "
       "together",
       tensors.origin.string(), names.front());
}

std::vector<float> readMatrix(const StoredTensor &tensor, bool transposed = false) {
  int64_t rows = tensor.shape[0], columns = tensor.shape[1];
  std::vector<float> values(rows * columns);
  runtime::readFloats(tensor, 0, values);
  if (!transposed)
    return values;
  std::vector<float> flipped(values.size());
  for (int64_t at = 0; at < rows * columns; ++at)
    flipped[at % columns * rows + at / columns] = values[at];
  return flipped;
}

/// One adapted layer. `left` and `right` are B and A, or for a weight stored in x out, A and B.
struct Patch {
  StoredTensor weight, left, right;
  bool transposed;

  /// Adds scale * left * right in float32, and rounds once.
  void apply(const LoraOptions &options, const fs::path &folder) const {
    std::vector<float> sum = readMatrix(weight), l = readMatrix(left, transposed),
                       r = readMatrix(right, transposed);
    int64_t rows = weight.shape[0], columns = weight.shape[1];
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t k = 0; k < options.rank; ++k) {
        float factor = options.scale * l[row * options.rank + k];
        float *to = &sum[row * columns], *from = &r[k * columns];
#pragma clang loop vectorize(assume_safety)
        for (int64_t column = 0; column < columns; ++column)
          to[column] += factor * from[column];
      }
    }
    std::vector<std::byte> bytes(weight.bytes);
    runtime::convertFloats(sum.data(), plan::DType::F32, bytes.data(), *weight.floatType(),
                           rows * columns);
    runtime::OffsetFile(folder / weight.file->path().filename(), O_WRONLY)
        .write(weight.offset, bytes);
  }
};

/// The rows of an embedding or a head that an adapter replaces.
struct RowPatch {
  StoredTensor weight, rows;

  void apply(const LoraOptions &options, const fs::path &folder) const {
    std::vector<float> values = readMatrix(rows);
    int64_t width = weight.shape[1];
    std::vector<std::byte> bytes(width * plan::byteWidth(*weight.floatType()));

    runtime::OffsetFile file(folder / weight.file->path().filename(), O_WRONLY);
    for (auto [index, token] : llvm::enumerate(options.tokens)) {
      runtime::convertFloats(&values[index * width], plan::DType::F32, bytes.data(),
                             *weight.floatType(), width);
      file.write(weight.offset + token * bytes.size(), bytes);
    }
  }
};

struct Patches {
  std::vector<Patch> layers;
  std::vector<RowPatch> tokens;
};

/// The weights and the config, but no weights in other formats, and not the tokenizer.
std::set<fs::path> filesOf(const fs::path &folder, const StoredTensors &weights) {
  std::set<fs::path> files{weights.origin};
  for (const auto &[name, tensor] : weights.byName) {
    if (tensor.file->path().parent_path() != folder)
      fail("{}: puts '{}' outside its folder; save the model again with save_pretrained",
           weights.origin.string(), name);
    files.insert(tensor.file->path());
  }
  for (const fs::directory_entry &file : fs::directory_iterator(folder)) {
    std::string name = file.path().filename(), extension = file.path().extension();
    if (file.is_regular_file() && !name.ends_with(".index.json") && !name.starts_with("adapter_") &&
        !runtime::Companions::includes(name) &&
        llvm::is_contained({".json", ".txt", ".model", ".jinja", ".mlir"}, extension))
      files.insert(file.path());
  }
  return files;
}

Patches findPatches(const Lora &lora, mlir::ModuleOp model, StoredTensors weights) {
  StoredTensors factors(lora.adapterPath, "adapter_model");
  mlir::SymbolTable parameters(model);
  Patches patches;
  for (const auto &[name, inByOut] : lora.layers) {
    auto parameter = parameters.lookup<graph::ParameterOp>(name);
    std::vector<std::string> names = namesOf(parameter);
    Shape shape = parameter.getType().getShape().vec();
    std::string prefix = "base_model.model." + moduleOf(name);
    int64_t rank = lora.options.rank;
    StoredTensor a = take(factors, {prefix + ".lora_A.weight"}, {rank, shape[!inByOut]});
    StoredTensor b = take(factors, {prefix + ".lora_B.weight"}, {shape[inByOut], rank});
    patches.layers.push_back(
        {take(weights, names, shape), inByOut ? a : b, inByOut ? b : a, inByOut});
  }

  for (const std::string &name : lora.options.tokenMatrices) {
    auto parameter = parameters.lookup<graph::ParameterOp>(name);
    std::vector<std::string> names = namesOf(parameter);
    Shape shape = parameter.getType().getShape().vec();
    StoredTensor rows =
        take(factors, {trainedRowsName(name)}, {std::ssize(lora.options.tokens), shape[1]});

    // A file may hold a tied matrix under each of its names.
    do
      patches.tokens.push_back({take(weights, names, shape), rows});
    while (llvm::any_of(names, [&](auto &other) { return weights.byName.contains(other); }));
  }

  if (!factors.byName.empty())
    fail("{}: '{}' is no factor of a layer in 'target_modules', and merging would lose it; use "
         "PEFT's merge_and_unload for this adapter",
         factors.origin.string(), factors.byName.begin()->first);
  return patches;
}

} // namespace

void merge(const CommandLine &line) {
  fs::path output = (fs::weakly_canonical(fs::absolute(line.output)) / "").parent_path();
  if (fs::exists(output) && !(fs::is_directory(output) && fs::is_empty(output)))
    fail("'-o' is '{}', which already holds something; name a new or empty folder", line.output);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  Model model = openModel(runtime::fetchModel(line.model, /*withWeights=*/true), context);
  if (!line.run.modelPath.empty())
    model.folder = runtime::fetchModel(line.run.modelPath, /*withWeights=*/true);
  else if (model.exported && (model.folder.empty() || !model.exported->archive.empty()))
    fail("{}: a merge needs the same weights in a folder, as model.safetensors; name that in "
         "'--model_name_or_path'",
         line.model);
  if (model.folder.empty())
    fail("{}: comes with no weights; give the model's folder", line.model);
  mlir::OwningOpRef<mlir::ModuleOp> module = model.build(1, 1);
  Lora lora = resolveLora(line.compile.lora, *module, model.folder).value();
  StoredTensors weights(model.folder, "model");
  Patches patches = findPatches(lora, *module, weights);
  runtime::Companions companions(model.folder, lora.adapterPath, {});

  fs::path partial = fmt::format("{}.partial-{}", output.string(), getpid());
  llvm::scope_exit removePartial([&] {
    std::error_code ignored;
    fs::remove_all(partial, ignored);
  });
  try {
    fs::create_directories(partial);
    for (const fs::path &file : filesOf(model.folder, weights)) {
      fs::copy_file(file, partial / file.filename());
      fs::permissions(partial / file.filename(), fs::perms::owner_write, fs::perm_options::add);
    }
    companions.write(partial);
    for (const Patch &patch : patches.layers)
      patch.apply(lora.options, partial);
    for (const RowPatch &patch : patches.tokens)
      patch.apply(lora.options, partial);
    fs::rename(partial, output);
  } catch (const fs::filesystem_error &error) {
    fail("{}: cannot write it: {}; check the path and its free space", line.output,
         error.code().message());
  }
}

} // namespace zerocc
