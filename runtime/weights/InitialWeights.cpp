// Decides where each parameter starts from, and loads it chunk by chunk.

#include "runtime/weights/InitialWeights.h"

#include "runtime/base/Error.h"
#include "runtime/base/Hash.h"
#include "runtime/data/Tokenizer.h"
#include "runtime/formats/Archive.h"
#include "runtime/weights/ModelWriter.h"
#include "runtime/weights/RandomWeights.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

namespace zerocc::runtime {
namespace {

using plan::DType;

std::string_view describe(kernels::StoredType type) {
  bool isNested = type.scale == kernels::ElementType::I8;
  if (type.codebook == kernels::Codebook::NF4)
    return isNested ? "nf4 with double quantisation" : "nf4";
  return isNested ? "fp4 with double quantisation" : "fp4";
}

bool isPrequantized(const plan::Model &model) {
  std::string_view config = plan::text(model.config());
  return !config.empty() &&
         parsePlanConfig(config, "config.json")["quantization_config"].is_object();
}

uint64_t addToChecksum(uint64_t checksum, std::span<const std::byte> chunk) {
  return hashSeed(checksum, SeedUse::Fingerprint,
                  hashName({reinterpret_cast<const char *>(chunk.data()), chunk.size()}), 0);
}

/// The pieces are all of one size.
void readPieces(const std::vector<StoredTensor> &pieces, int64_t first, std::span<float> values) {
  int64_t size = pieces.front().floatCount();
  while (!values.empty()) {
    int64_t count = std::min(std::ssize(values), size - first % size);
    readFloats(pieces[first / size], first % size, values.first(count));
    first += count;
    values = values.subspan(count);
  }
}

} // namespace

InitialWeights::InitialWeights(const plan::Plan &plan,
                               const std::optional<std::filesystem::path> &source, uint64_t seed,
                               bool continuesAdapter)
    : plan(plan), seed(seed), stored(plan::items(plan.parameters()).size()),
      storedChecksums(stored.size()), sources(source ? source->string() : "random weights") {
  for (const plan::Start *start : plan::items(plan.model()->starts()))
    addStart(*start);
  if (source)
    matchModel(isArchive(*source) ? Archive(*source).weights() : StoredTensors(*source, "model"));

  std::string_view folder = plan::text(plan.model()->adapter_path());
  bool hasAdapter = continuesAdapter && !folder.empty();
  StoredTensors adapter = hasAdapter ? StoredTensors(folder, "adapter_model") : StoredTensors();
  for (const plan::TrainedRows *rows : plan::items(plan.model()->trained_rows()))
    startTrainedRows(*rows, adapter);
  if (hasAdapter) {
    matchAdapter(adapter);
    sources += fmt::format(" with the adapter {}", folder);
  }

  std::vector<DType> types(stored.size());
  for (const plan::Bucket *bucket : plan::items(plan.buckets()))
    for (const plan::Slot *slot : plan::items(bucket->slots()))
      types[slot->parameter()] = bucket->type();

  // A tensor is read a second time while the system still has it cached.
  for (size_t index = 0; index < stored.size(); ++index) {
    if (stored[index] || pieces.contains(index))
      storedChecksums[index] = scan(index);
    if (plan::storedType(types[index]).isFourBit())
      quantize(index, types[index]);
    else if (types[index] == DType::F8E4M3)
      measure(index);
  }

  if (source && !plan::items(plan.model()->resized()).empty())
    grow(ExtendedTokenizer(tokenizerFolder(*source, folder), addedTokensOf(*plan.model())));
}

/// Hashes the stored values as float32, and refuses any that is not finite.
uint64_t InitialWeights::scan(size_t index) const {
  const plan::Parameter &parameter = *plan.parameters()->Get(index);
  int64_t elements = stored[index] ? stored[index]->floatCount() : plan::elementCount(parameter);

  uint64_t checksum = 0;
  std::vector<float> values;
  for (int64_t first = 0; first < elements; first += kChunkElements) {
    values.resize(std::min(kChunkElements, elements - first));
    read(index, first, values);

    std::span<const std::byte> chunk = std::as_bytes(std::span(values));
    if (!areFinite(chunk, DType::F32))
      fail("{}: '{}' holds NaN or an infinity; download or copy the file again, or start from an "
           "earlier checkpoint of that model",
           stored[index] ? stored[index]->file->path().string() : sources,
           plan::text(parameter.name()));
    checksum = addToChecksum(checksum, chunk);
  }
  return checksum;
}

void InitialWeights::quantize(size_t index, DType type) {
  const plan::Parameter &parameter = *plan.parameters()->Get(index);
  std::span<const StoredTensor> tensors;
  if (stored[index] || pieces.contains(index))
    tensors = stored[index] ? std::span(&*stored[index], 1) : std::span(pieces.at(index));

  kernels::StoredType wanted = plan::storedType(type);
  bool isPacked = std::ranges::any_of(tensors, [](auto &each) { return each.packed != nullptr; });
  if (isPacked || (!tensors.empty() && isPrequantized(*plan.model()))) {
    for (const StoredTensor &tensor : tensors)
      if (!tensor.packed || tensor.packed->type != wanted)
        fail("{}: '{}' is in {}, and the binary takes it in {}; compile with this folder, and a "
             "'quantization_config' that describes it",
             tensor.file->path().string(), plan::text(parameter.name()),
             tensor.packed ? describe(tensor.packed->type) : tensor.typeName, describe(wanted));
    fourBitWeights.try_emplace(index, tensors);
    return;
  }

  auto source = [this, index](int64_t first, std::span<float> values) {
    read(index, first, values);
  };
  fourBitWeights.try_emplace(index, parameter, wanted, plan.training()->type(), source);

  // An adapter that was trained beside one format does not go on beside another.
  storedChecksums[index] =
      addToChecksum(storedChecksums[index], std::as_bytes(std::span(plan::typeName(type))));
}

void InitialWeights::measure(size_t index) {
  int64_t elements = plan::elementCount(*plan.parameters()->Get(index));
  float &largest = largestMagnitudes[index];
  std::vector<float> values;

  for (int64_t first = 0; first < elements; first += kChunkElements) {
    values.resize(std::min(kChunkElements, elements - first));
    read(index, first, values);
    for (float value : values)
      largest = std::max(largest, std::abs(value));
  }
}

void InitialWeights::addStart(const plan::Start &start) {
  std::optional<size_t> index = find(plan::text(start.parameter()));
  if (!index || plan::items(start.sources()).empty())
    fail("the plan's '{}' starts from nothing; compile it again", plan::text(start.parameter()));

  if (start.kind() <= plan::StartKind::Continued) {
    copies[*index] = &start;
    return;
  }
  std::optional<size_t> matrix = find(plan::text(start.sources()->Get(0)));
  if (!matrix || plan::items(plan.parameters()->Get(*matrix)->shape()).size() != 2)
    fail("the plan's '{}' is of no matrix; compile it again", plan::text(start.parameter()));
  norms[*index] = {*matrix, start.kind() == plan::StartKind::RowNorms};
}

/// What the model's files call a parameter, or what it is a copy of.
TensorNames InitialWeights::namesInModel(size_t index) const {
  if (!copies.contains(index))
    return namesOf(*plan.parameters()->Get(index));

  TensorNames names;
  for (const flatbuffers::String *name : *copies.at(index)->sources())
    names.push_back(plan::text(name));
  return names;
}

bool InitialWeights::mayGrow(size_t index) const {
  std::string_view name = namesInModel(index).front();
  return std::ranges::any_of(plan::items(plan.model()->resized()),
                             [&](const auto *resized) { return plan::text(resized) == name; });
}

TensorMatcher InitialWeights::matcherOf(const StoredTensors &tensors) const {
  TensorMatcher matcher(tensors);
  if (plan.training()->objective() == plan::Objective::Rm)
    matcher.passOver("lm_head");
  return matcher;
}

void InitialWeights::matchModel(const StoredTensors &tensors) {
  // A reward model that starts from a language model gets a new head.
  auto isNew = [&](size_t index) {
    return plan.training()->objective() == plan::Objective::Rm &&
           namesInModel(index).front() == plan::kRewardHead &&
           !tensors.byName.contains(plan::kRewardHead);
  };

  TensorMatcher matcher = matcherOf(tensors);
  matcher.takeBuffers(*plan.model());
  for (size_t index = 0; index < stored.size(); ++index) {
    const plan::Parameter &parameter = *plan.parameters()->Get(index);
    if (std::vector<StoredTensor> found = matcher.takePieces(parameter); !found.empty())
      pieces[index] = std::move(found);
    else if ((!parameter.adapter() || copies.contains(index)) && !isNew(index))
      stored[index] = matcher.take(namesInModel(index), parameter, mayGrow(index));
  }
  matcher.refuseRest();
}

void InitialWeights::matchAdapter(const StoredTensors &tensors) {
  TensorMatcher matcher = matcherOf(tensors);
  for (size_t index = 0; index < stored.size(); ++index) {
    const plan::Parameter &parameter = *plan.parameters()->Get(index);
    bool isNewCopy = copies.contains(index) && copies[index]->kind() == plan::StartKind::Copy;
    if (parameter.adapter() && !trainedRows.contains(index) && !isNewCopy)
      stored[index] = matcher.take(namesOf(parameter), parameter, mayGrow(index));
  }
  matcher.refuseRest();
}

void InitialWeights::grow(const ExtendedTokenizer &tokenizer) {
  if (tokenizer.size > plan.model()->vocabulary())
    fail("{}: its tokenizer has {} tokens with the new ones, and the binary has room for {}; "
         "compile with this model",
         sources, tokenizer.size, plan.model()->vocabulary());

  for (size_t index = 0; index < stored.size(); ++index)
    if (stored[index] && mayGrow(index))
      grown.try_emplace(index, *stored[index], tokenizer, std::string(namesInModel(index).front()),
                        seed);
}

std::optional<size_t> InitialWeights::find(std::string_view name) const {
  for (size_t index = 0; index < stored.size(); ++index)
    if (std::ranges::count(namesOf(*plan.parameters()->Get(index)), name) > 0)
      return index;
  return std::nullopt;
}

/// An adapter that is continued may have trained the first of the rows already.
void InitialWeights::startTrainedRows(const plan::TrainedRows &rows, StoredTensors &adapter) {
  std::string name(plan::text(rows.parameter()));
  std::optional<size_t> index = find(name), matrix = find(plan::text(rows.matrix()));
  auto tokens = plan::items(rows.rows());
  if (!index || !matrix || tokens.empty())
    fail("the plan's '{}' stands for no rows of a matrix; compile it again", name);

  std::vector<float> values(plan::elementCount(*plan.parameters()->Get(*index)));
  int64_t width = std::ssize(values) / std::ssize(tokens), filled = 0;
  for (int64_t token : tokens) {
    read(*matrix, token * width, std::span(values).subspan(filled, width));
    filled += width;
  }

  if (auto entry = adapter.byName.extract(name)) {
    const StoredTensor &tensor = entry.mapped();
    if (!tensor.floatType() || !tensor.holdsNumbers() || tensor.shape.size() != 2 ||
        tensor.shape[0] > std::ssize(tokens) || tensor.shape[1] != width)
      fail("{}: '{}' does not fit 'trainable_token_indices'; check that the adapter and its config "
           "belong together",
           adapter.origin.string(), name);
    readFloats(tensor, 0, std::span(values).first(tensor.shape[0] * width));
  }

  std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  if (!areFinite(bytes, DType::F32))
    fail("{}: the rows for '{}' hold NaN or an infinity; copy the files again", sources, name);
  storedChecksums[*index] = hashName({reinterpret_cast<const char *>(bytes.data()), bytes.size()});
  trainedRows[*index] = std::move(values);
}

std::optional<uint64_t> InitialWeights::checksum(size_t index) const {
  const plan::Parameter &parameter = *plan.parameters()->Get(index);
  // The new rows of a frozen tensor follow from the seed.
  if (grown.contains(index) && !parameter.trainable())
    return hashSeed(seed, SeedUse::Fingerprint, storedChecksums[index], 0);
  if (stored[index] || pieces.contains(index) || trainedRows.contains(index))
    return storedChecksums[index];
  if (parameter.adapter())
    return std::nullopt;
  // Random weights follow from the seed, which a resumed run may change unless they are frozen.
  return hashSeed(parameter.trainable() ? 0 : seed, SeedUse::Fingerprint, 0, 0);
}

uint64_t InitialWeights::checksum() const {
  uint64_t all = 0;
  for (size_t index = 0; index < stored.size(); ++index)
    all = hashSeed(all, SeedUse::Fingerprint, checksum(index).value_or(0), 0);
  return all;
}

void InitialWeights::readNorms(Norms of, int64_t first, std::span<float> values) const {
  const auto &shape = *plan.parameters()->Get(of.matrix)->shape();
  if (fourBitWeights.contains(of.matrix)) {
    std::vector<float> row(shape[of.isOfRows ? 1 : 0]);
    for (int64_t output = first; float &length : values) {
      fourBit(of.matrix).decode(output++ * std::ssize(row), row);
      roundFloats(row, plan.training()->type());
      auto square = [](double value) { return value * value; };
      length = std::sqrt(std::transform_reduce(row.begin(), row.end(), 0.0, std::plus(), square));
    }
    return;
  }

  int64_t count = std::ssize(values), rows = of.isOfRows ? count : shape[0];
  std::vector<float> part(of.isOfRows ? shape[1] : count);
  std::vector<double> squares(count);

  for (int64_t row = 0; row < rows; ++row) {
    read(of.matrix, of.isOfRows ? (first + row) * shape[1] : row * shape[1] + first, part);
    for (int64_t column = 0; double value : part)
      squares[of.isOfRows ? row : column++] += value * value;
  }
  std::ranges::transform(squares, values.begin(), [](double sum) { return std::sqrt(sum); });
}

void InitialWeights::read(size_t parameter, int64_t first, std::span<float> values) const {
  const std::optional<StoredTensor> &tensor = stored[parameter];
  if (grown.contains(parameter))
    grown.at(parameter).read(first, values);
  else if (tensor)
    readFloats(*tensor, first, values);
  else if (pieces.contains(parameter))
    readPieces(pieces.at(parameter), first, values);
  else if (norms.contains(parameter))
    readNorms(norms.at(parameter), first, values);
  else if (auto rows = trainedRows.find(parameter); rows != trainedRows.end())
    std::copy_n(rows->second.begin() + first, values.size(), values.begin());
  else
    drawWeights(*plan.parameters()->Get(parameter), seed, first, values);
}

void InitialWeights::read(size_t parameter, int64_t first, DType type,
                          std::span<std::byte> elements) const {
  // Most files have the wanted type already.
  const std::optional<StoredTensor> &tensor = stored[parameter];
  if (tensor && tensor->floatType() == type && !grown.contains(parameter))
    return tensor->read(first, plan::byteWidth(type), elements);

  std::vector<float> values(elements.size() / plan::byteWidth(type));
  read(parameter, first, values);
  convertFloats(values.data(), DType::F32, elements.data(), type, std::ssize(values));
}

} // namespace zerocc::runtime
