// Merging copies the model's files, with the weights that the adapter has trained whole, and then
// rewrites each adapted weight where it lies. The result keeps the original's shards and types.

#include "compiler/config/Field.h"
#include "compiler/import/Lora.h"
#include "compiler/import/Model.h"
#include "dialects/graph/Graph.h"
#include "passes/graph/AdapterNames.h"
#include "runtime/data/Hub.h"
#include "runtime/formats/Pieces.h"
#include "runtime/formats/Safetensors.h"
#include "runtime/weights/Companions.h"
#include "tools/driver/Commands.h"
#include "tools/driver/ReplaceTensors.h"
#include "tools/driver/Vocabulary.h"

#include "llvm/ADT/ScopeExit.h"

#include <fmt/format.h>

#include <cmath>
#include <fcntl.h>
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
    if (tensor.shape != shape || !tensor.floatType() || !tensor.holdsNumbers())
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

void addScaled(float *to, float factor, const float *from, int64_t count) {
#pragma clang loop vectorize(assume_safety)
  for (int64_t at = 0; at < count; ++at)
    to[at] += factor * from[at];
}

/// One adapted layer. `left` and `right` are B and A, or for a weight stored in x out, A and B.
struct Patch {
  std::vector<std::string> names;
  StoredTensor weight, left, right;
  bool transposed;
  /// DoRA's.
  std::optional<StoredTensor> magnitude = {};

  /// Gives each output the length that DoRA has trained.
  void rescale(std::vector<float> &sum) const {
    int64_t columns = weight.shape[1];
    auto outputOf = [&](int64_t at) { return transposed ? at % columns : at / columns; };
    std::vector<float> lengths(magnitude->shape[0]);
    runtime::readFloats(*magnitude, 0, lengths);

    std::vector<double> squares(lengths.size());
    for (int64_t at = 0; at < std::ssize(sum); ++at)
      squares[outputOf(at)] += double{sum[at]} * sum[at];
    for (auto [length, square] : llvm::zip_equal(lengths, squares))
      length /= square > 0 ? static_cast<float>(std::sqrt(square)) : 1;
    for (int64_t at = 0; at < std::ssize(sum); ++at)
      sum[at] *= lengths[outputOf(at)];
  }

  /// Adds scale * left * right in float32, and rounds once.
  void apply(const LoraOptions &options, StoredTensors &copied) const {
    std::vector<float> sum = readMatrix(weight), l = readMatrix(left, transposed),
                       r = readMatrix(right, transposed);
    int64_t rows = weight.shape[0], columns = weight.shape[1];
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t k = 0; k < options.rank; ++k)
        addScaled(&sum[row * columns], options.scale * l[row * options.rank + k], &r[k * columns],
                  columns);
    if (magnitude)
      rescale(sum);

    std::vector<std::byte> bytes(weight.bytes);
    runtime::convertFloats(sum.data(), plan::DType::F32, bytes.data(), *weight.floatType(),
                           rows * columns);
    StoredTensor place = take(copied, names, weight.shape);
    runtime::OffsetFile(place.file->path(), O_WRONLY).write(place.offset, bytes);
  }
};

/// An adapted stack of experts. PEFT has `down` as experts x rank x in, and `up` as out x rank x
/// experts.
struct StackPatch {
  /// End to end, they are the stack: itself, or its pieces.
  std::vector<plan::Piece> tensors;
  StoredTensor down, up;
  int64_t rank;

  void apply(const LoraOptions &options, StoredTensors &copied) const {
    std::vector<float> a = readMatrix(down), b = readMatrix(up);
    int64_t experts = down.shape[0] / rank, in = down.shape[1], out = up.shape[0];

    int64_t row = 0;
    for (const auto &[name, shape] : tensors) {
      StoredTensor weight = take(copied, {name}, shape);
      runtime::OffsetFile file(weight.file->path(), O_WRONLY);
      std::vector<float> sum(in);
      std::vector<std::byte> bytes(plan::bytesFor(*weight.floatType(), in));

      for (int64_t first = 0; first < weight.floatCount(); first += in, ++row) {
        runtime::readFloats(weight, first, sum);
        for (int64_t k = 0, expert = row / out; k < rank; ++k)
          addScaled(sum.data(), options.scale * b[(row % out * rank + k) * experts + expert],
                    &a[(expert * rank + k) * in], in);

        runtime::convertFloats(sum.data(), plan::DType::F32, bytes.data(), *weight.floatType(), in);
        file.write(weight.offset + first / in * bytes.size(), bytes);
      }
    }
  }
};

/// The rows of an embedding or a head that an adapter replaces.
struct RowPatch {
  std::vector<std::string> names;
  StoredTensor original, rows;

  void apply(const LoraOptions &options, StoredTensors &copied) const {
    StoredTensor weight = take(copied, names, original.shape);
    std::vector<float> values = readMatrix(rows);
    int64_t width = weight.shape[1];
    std::vector<std::byte> bytes(width * plan::byteWidth(*weight.floatType()));

    runtime::OffsetFile file(weight.file->path(), O_WRONLY);
    for (auto [index, token] : llvm::enumerate(options.tokens)) {
      runtime::convertFloats(&values[index * width], plan::DType::F32, bytes.data(),
                             *weight.floatType(), width);
      file.write(weight.offset + token * bytes.size(), bytes);
    }
  }
};

struct Patches {
  std::vector<Patch> layers;
  std::vector<StackPatch> stacks;
  std::vector<RowPatch> tokens;
  std::map<std::string, Replacement> saved;
  /// Whether the head is no longer the embedding.
  bool unties = false;
};

/// The config, but not the weights in any format, and not the tokenizer.
void copyDescriptions(const fs::path &model, const fs::path &folder) {
  for (const fs::directory_entry &file : fs::directory_iterator(model)) {
    std::string name = file.path().filename(), extension = file.path().extension();
    if (file.is_regular_file() && !name.ends_with(".index.json") && !name.starts_with("adapter_") &&
        !runtime::Companions::includes(name) &&
        llvm::is_contained({".json", ".txt", ".model", ".jinja", ".mlir"}, extension))
      copyForWriting(file, folder);
  }
}

void amendConfig(const fs::path &file, mlir::ModuleOp model, bool unties) {
  if (!fs::exists(file))
    return;

  json::object config = readJsonObject(file);
  if (std::optional<int64_t> vocabulary = graph::kVocabularyAttr.get(model))
    config["vocab_size"] = *vocabulary;
  if (unties)
    config["tie_word_embeddings"] = false;
  config.erase("quantization_config");
  writeFile(file, json::serialize(config) + "\n");
}

/// A tensor from which a new one can take its file and its type. No vector is ever quantised.
const StoredTensor &anyVector(const StoredTensors &weights) {
  for (const auto &[name, tensor] : weights.byName)
    if (tensor.shape.size() == 1 && tensor.floatType() && name.ends_with(".weight"))
      return tensor;
  fail("{}: has no norm's weights; check that it is a whole model", weights.origin.string());
}

/// Of a tied matrix, the side that the adapter lacks keeps the model's values.
void findSaved(const Lora &lora, const mlir::SymbolTable &parameters, const StoredTensors &weights,
               StoredTensors &factors, Patches &patches) {
  constexpr const char *kHead = "lm_head.weight";
  for (const auto &[name, start] : llvm::zip_first(lora.options.saved, lora.starts)) {
    Shape shape =
        parameters.lookup<graph::ParameterOp>(start.sources[0]).getType().getShape().vec();
    auto stored = llvm::find_if(start.sources, [&](auto &source) {
      return weights.byName.contains(source) && weights.byName.at(source).floatType();
    });
    if (stored == start.sources.end() && name == plan::kRewardHead) {
      patches.saved.try_emplace(name, anyVector(weights), take(factors, {start.parameter}, shape));
      continue;
    }
    if (stored == start.sources.end())
      fail("{}: has no floats under '{}'; check that the model and the adapter belong together",
           weights.origin.string(), name);

    const StoredTensor &original = weights.byName.at(*stored);
    bool isTied = start.sources[0] != kHead && llvm::is_contained(start.sources, kHead);
    if (isTied) {
      patches.unties = true;
      patches.saved.try_emplace(kHead, original, original);
      patches.saved.try_emplace(*stored == kHead ? start.sources[0] : *stored, original, original);
    }

    const std::string &key = name == kHead || *stored == kHead ? name : *stored;
    patches.saved.insert_or_assign(key,
                                   Replacement{original, take(factors, {start.parameter}, shape)});
  }
}

StackPatch findStackPatch(graph::ParameterOp stack, const LoraOptions &options,
                          StoredTensors &weights, StoredTensors &factors) {
  std::string name = stack.getName().str();
  Shape shape = stack.getType().getShape().vec();
  // A checkpoint of the model without its head lacks the first part of each name.
  auto asStored = [&](const std::string &full) {
    std::string headless = full.substr(full.find('.') + 1);
    return weights.byName.contains(headless) ? headless : full;
  };

  std::vector<plan::Piece> tensors{{name, shape}};
  if (!weights.byName.contains(asStored(name)) && stack.getPieces()) {
    auto patterns = stack.getPieces()->getAsValueRange<mlir::StringAttr>();
    tensors = plan::piecesOf({patterns.begin(), patterns.end()}, shape);
  }
  for (plan::Piece &tensor : tensors) {
    tensor.name = asStored(tensor.name);
    take(weights, {tensor.name}, tensor.shape);
  }

  std::string last = name.substr(0, name.rfind('.')) + ".down_proj";
  bool isFused = name != last, isWithinOther = isFused && llvm::is_contained(options.stacks, last);
  int64_t rank = options.rank * (isFused && options.doublesFusedRank ? 2 : 1);
  auto factor = [&](llvm::StringRef suffix, const Shape &expected) {
    return take(factors, {stackAdapterName(name, isWithinOther, suffix)}, expected);
  };
  return {tensors, factor(kDownSuffix, {shape[0] * rank, shape[2]}),
          factor(kUpSuffix, {shape[1], shape[0] * rank}), rank};
}

Patches findPatches(const Lora &lora, mlir::ModuleOp model, StoredTensors weights) {
  StoredTensors factors(lora.adapterPath, "adapter_model");
  mlir::SymbolTable parameters(model);
  Patches patches;
  for (const auto &[name, inByOut] : lora.layers) {
    auto parameter = parameters.lookup<graph::ParameterOp>(name);
    std::vector<std::string> names = storedNamesOf(parameter);
    Shape shape = parameter.getType().getShape().vec();
    int64_t rank = lora.options.rank;
    StoredTensor a = take(factors, {adapterName(name, kDownSuffix)}, {rank, shape[!inByOut]});
    StoredTensor b = take(factors, {adapterName(name, kUpSuffix)}, {shape[inByOut], rank});
    patches.layers.push_back(
        {names, take(weights, names, shape), inByOut ? a : b, inByOut ? b : a, inByOut});
    if (lora.options.decomposed)
      patches.layers.back().magnitude =
          take(factors, {adapterName(name, kMagnitudeSuffix)}, {shape[inByOut]});
  }

  for (const std::string &name : lora.options.stacks)
    patches.stacks.push_back(findStackPatch(parameters.lookup<graph::ParameterOp>(name),
                                            lora.options, weights, factors));

  for (const std::string &name : lora.options.tokenMatrices) {
    auto parameter = parameters.lookup<graph::ParameterOp>(name);
    std::vector<std::string> names = namesOf(parameter);
    Shape shape = parameter.getType().getShape().vec();
    StoredTensor rows = take(factors, {adapterName(name, kTrainedRowsSuffix)},
                             {std::ssize(lora.options.tokens), shape[1]});

    // A file may hold a tied matrix under each of its names.
    do
      patches.tokens.push_back({names, take(weights, names, shape), rows});
    while (llvm::any_of(names, [&](auto &other) { return weights.byName.contains(other); }));
  }

  findSaved(lora, parameters, weights, factors, patches);
  if (!factors.byName.empty())
    fail("{}: '{}' is no factor of a layer in 'target_modules', and merging would lose it; use "
         "PEFT's merge_and_unload for this adapter",
         factors.origin.string(), factors.byName.begin()->first);
  return patches;
}

/// An exported model has its own head, whatever the adapter's task.
plan::Objective objectiveOfAdapter(const fs::path &adapter, const fs::path &model) {
  bool givesRewards = fs::is_directory(model) &&
                      Field::read(adapter / "adapter_config.json")["task_type"].is("SEQ_CLS");
  return givesRewards ? plan::Objective::Rm : plan::Objective::Unnamed;
}

} // namespace

void merge(const CommandLine &line) {
  fs::path output = (fs::weakly_canonical(fs::absolute(line.output)) / "").parent_path();
  if (fs::exists(output) && !(fs::is_directory(output) && fs::is_empty(output)))
    fail("'-o' is '{}', which already holds something; name a new or empty folder", line.output);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  fs::path path = runtime::fetchModel(line.model, /*withWeights=*/true);
  BuildOptions build{.objective = objectiveOfAdapter(*line.compile.lora.adapter, path)};
  Model model = openModel(path, context, build);
  if (!line.run.modelPath.empty())
    model.folder = runtime::fetchModel(line.run.modelPath, /*withWeights=*/true);
  else if (model.exported && (model.folder.empty() || !model.exported->archive.empty()))
    fail("{}: a merge needs the same weights in a folder, as model.safetensors; name that in "
         "'--model_name_or_path'",
         line.model);
  if (model.folder.empty())
    fail("{}: comes with no weights; give the model's folder", line.model);
  build.vocabulary = resolveVocabulary(line.compile, model, model.folder).size;
  if (build.vocabulary > 0)
    model.build = openModel(path, context, build).build;

  mlir::OwningOpRef<mlir::ModuleOp> module = model.build(1, 1);
  Lora lora = resolveLora(line.compile.lora, *module, model.folder).value();
  StoredTensors weights(model.folder, "model");
  Patches patches = findPatches(lora, *module, weights);

  // The sum of a 4-bit weight and an adapter's product has no 4-bit form, so all become floats.
  for (const auto &[name, tensor] : weights.byName)
    if (tensor.packed)
      patches.saved.try_emplace(name, tensor, tensor);
  runtime::Companions companions(model.folder, lora.adapterPath, {});

  fs::path partial = fmt::format("{}.partial-{}", output.string(), getpid());
  llvm::scope_exit removePartial([&] {
    std::error_code ignored;
    fs::remove_all(partial, ignored);
  });
  try {
    fs::create_directories(partial);
    copyWeights(weights, patches.saved, partial);
    copyDescriptions(model.folder, partial);
    companions.write(partial);
    if (build.objective == plan::Objective::Rm)
      writeFile(partial / "config.json", model.text);
    if (!patches.saved.empty())
      amendConfig(partial / "config.json", *module, patches.unties);

    StoredTensors copied(partial, "model");
    for (const Patch &patch : patches.layers)
      patch.apply(lora.options, copied);
    for (const StackPatch &patch : patches.stacks)
      patch.apply(lora.options, copied);
    for (const RowPatch &patch : patches.tokens)
      patch.apply(lora.options, copied);
    fs::rename(partial, output);
  } catch (const fs::filesystem_error &error) {
    fail("{}: cannot write it: {}; check the path and its free space", line.output,
         error.code().message());
  }
}

} // namespace zerocc
