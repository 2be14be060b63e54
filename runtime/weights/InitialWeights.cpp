// Decides where each parameter starts from, and loads it chunk by chunk.

#include "runtime/weights/InitialWeights.h"

#include "kernels/Quantize.h"
#include "runtime/base/Error.h"
#include "runtime/base/Hash.h"
#include "runtime/data/Tokenizer.h"
#include "runtime/formats/Archive.h"
#include "runtime/weights/RandomWeights.h"

#include <fmt/format.h>

#include <cmath>

namespace zerocc::runtime {
namespace {

using plan::DType;

/// Reads or draws up to `kChunkElements` at a time, in any float type.
class ChunkReader {
public:
  std::span<const std::byte> read(const StoredTensor &tensor, int64_t first, int64_t count,
                                  DType type) {
    DType stored = *tensor.floatType();
    int64_t width = plan::byteWidth(stored);
    tensor.read(first, width, std::as_writable_bytes(std::span(raw)).first(count * width));
    return as(stored, type, count);
  }

  std::span<const std::byte> compute(const InitialWeights &weights, size_t parameter, int64_t first,
                                     int64_t count, DType type) {
    weights.read(parameter, first, std::span(raw).first(count));
    return as(DType::F32, type, count);
  }

private:
  std::span<const std::byte> as(DType from, DType to, int64_t count) {
    if (from != to)
      convertFloats(raw.data(), from, converted.data(), to, count);
    return std::as_bytes(std::span(from == to ? raw : converted))
        .first(count * plan::byteWidth(to));
  }

  std::vector<float> raw = std::vector<float>(kChunkElements), converted = raw;
};

/// Quantises chunks of floats to Q8. Zeros fill the last block, as they do in a bucket.
class ChunkQuantizer {
public:
  std::span<const std::byte> quantize(std::span<const std::byte> chunk, DType type) {
    int64_t width = plan::byteWidth(type), count = std::ssize(chunk) / width;
    blocks.clear();
    for (int64_t first = 0; first < count; first += kernels::kBlockElements) {
      kernels::BlockShare<kernels::OneThread> block = {};
      convertFloats(&chunk[first * width], type, block.values, DType::F32,
                    std::min(kernels::kBlockElements, count - first));
      block.quantize(blocks.emplace_back());
    }
    return std::as_bytes(std::span(blocks));
  }

private:
  std::vector<kernels::QuantizedBlock<8>> blocks;
};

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
                               const std::optional<std::filesystem::path> &source, uint64_t seed)
    : plan(plan), seed(seed), stored(plan::items(plan.parameters()).size()),
      storedChecksums(stored.size()), sources(source ? source->string() : "random weights") {
  for (const plan::Start *start : plan::items(plan.model()->starts()))
    addStart(*start);
  if (source)
    matchModel(isArchive(*source) ? Archive(*source).weights() : StoredTensors(*source, "model"));

  std::string_view folder = plan::text(plan.model()->adapter_path());
  StoredTensors adapter = folder.empty() ? StoredTensors() : StoredTensors(folder, "adapter_model");
  for (const plan::TrainedRows *rows : plan::items(plan.model()->trained_rows()))
    startTrainedRows(*rows, adapter);
  if (!folder.empty()) {
    matchAdapter(adapter);
    sources += fmt::format(" with the adapter {}", folder);
  }

  for (size_t index = 0; index < stored.size(); ++index)
    if (stored[index] || pieces.contains(index))
      storedChecksums[index] = scan(index);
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
    checksum = hashSeed(checksum, SeedUse::Fingerprint,
                        hashName({reinterpret_cast<const char *>(chunk.data()), chunk.size()}), 0);
  }
  return checksum;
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

void InitialWeights::matchModel(const StoredTensors &tensors) {
  TensorMatcher matcher(tensors);
  matcher.takeBuffers(*plan.model());
  for (size_t index = 0; index < stored.size(); ++index) {
    const plan::Parameter &parameter = *plan.parameters()->Get(index);
    if (std::vector<StoredTensor> found = matcher.takePieces(parameter); !found.empty())
      pieces[index] = std::move(found);
    else if (!parameter.adapter() || copies.contains(index))
      stored[index] = matcher.take(namesInModel(index), parameter, mayGrow(index));
  }
  matcher.refuseRest();
}

void InitialWeights::matchAdapter(const StoredTensors &tensors) {
  TensorMatcher matcher(tensors);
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

void InitialWeights::load(Arena &arena, int rank, bool frozenOnly) const {
  ChunkReader reader;
  ChunkQuantizer quantizer;
  for (const plan::Bucket *bucket : plan::items(plan.buckets())) {
    for (const plan::Span *moment : plan::items(bucket->moments()))
      arena.fill(*moment, 0);
    if (plan::byteCount(bucket->storage()) == 0)
      continue;
    arena.fill(*bucket->storage(), 0);

    plan::Group shards = plan::groupOrAlone(bucket->shards());
    int64_t shardElements = bucket->elements() / shards.size();
    int64_t shardStart = shardElements * plan::indexInGroup(shards, rank);
    int64_t part = plan::indexInGroup(plan::groupOrAlone(bucket->parts()), rank);
    // Rounding to the training type first gives the blocks that a quantised gather would send.
    bool quantized = plan::isQuantized(bucket->type());
    if (quantized && bucket->type() != DType::Q8)
      fail("weights cannot be loaded into a bucket of {}", plan::typeName(bucket->type()));
    DType type = quantized ? plan.training()->type() : bucket->type();
    for (const plan::Slot *slot : plan::items(bucket->slots())) {
      const plan::Parameter &parameter = *plan.parameters()->Get(slot->parameter());
      if (frozenOnly && parameter.trainable())
        continue;
      const std::optional<StoredTensor> &tensor = stored[slot->parameter()];
      int64_t held = plan::elementsInSlot(*bucket, parameter);
      int64_t end = std::min(slot->offset() + held, shardStart + shardElements);
      for (int64_t at = std::max(slot->offset(), shardStart); at < end; at += kChunkElements) {
        int64_t first = part * held + at - slot->offset(),
                count = std::min(kChunkElements, end - at);
        std::span<const std::byte> chunk =
            tensor && !grown.contains(slot->parameter())
                ? reader.read(*tensor, first, count, type)
                : reader.compute(*this, slot->parameter(), first, count, type);
        arena.write(*bucket->storage(), plan::bytesFor(bucket->type(), at - shardStart),
                    quantized ? quantizer.quantize(chunk, type) : chunk);
      }
    }
  }
}

} // namespace zerocc::runtime
