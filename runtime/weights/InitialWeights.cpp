// Matches stored tensors to a plan's parameters, and loads them chunk by chunk.

#include "runtime/weights/InitialWeights.h"

#include "kernels/Quantize.h"
#include "runtime/base/Error.h"
#include "runtime/base/Hash.h"
#include "runtime/formats/Archive.h"
#include "runtime/weights/RandomWeights.h"

#include <fmt/format.h>

#include <cstring>
#include <set>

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

void checkTensor(const StoredTensor &tensor, std::string_view name,
                 const plan::Parameter &parameter) {
  std::string file = tensor.file->path();
  auto shape = plan::items(parameter.shape());
  if (!std::ranges::equal(tensor.shape, shape))
    fail("{}: '{}' has shape [{}], but the model needs [{}]; compile with the config that belongs "
         "to these weights",
         file, name, fmt::join(tensor.shape, ", "), fmt::join(shape, ", "));
  if (!tensor.floatType())
    fail("{}: '{}' has type {}; save the weights as F32, BF16 or F16", file, name, tensor.typeName);
  uint64_t bytes = plan::elementCount(parameter) * plan::byteWidth(*tensor.floatType());
  if (tensor.bytes != bytes)
    fail("{}: '{}' has {} bytes, but its shape needs {}; download or copy the file again", file,
         name, tensor.bytes, bytes);
}

bool holdSameValues(const StoredTensor &one, const StoredTensor &other, int64_t elements) {
  ChunkReader left, right;
  for (int64_t first = 0; first < elements; first += kChunkElements) {
    int64_t count = std::min(kChunkElements, elements - first);
    if (std::memcmp(left.read(one, first, count, DType::F32).data(),
                    right.read(other, first, count, DType::F32).data(), count * sizeof(float)) != 0)
      return false;
  }
  return true;
}

/// Hashes the values as float32, and refuses any that is not finite.
uint64_t scan(const StoredTensor &tensor, const plan::Parameter &parameter, ChunkReader &reader) {
  uint64_t checksum = 0;
  int64_t elements = plan::elementCount(parameter);
  for (int64_t first = 0; first < elements; first += kChunkElements) {
    std::span<const std::byte> chunk =
        reader.read(tensor, first, std::min(kChunkElements, elements - first), DType::F32);
    if (!areFinite(chunk, DType::F32))
      fail("{}: '{}' holds NaN or an infinity; download or copy the file again, or start from an "
           "earlier checkpoint of that model",
           tensor.file->path().string(), plan::text(parameter.name()));
    checksum = hashSeed(checksum, SeedUse::Fingerprint,
                        hashName({reinterpret_cast<const char *>(chunk.data()), chunk.size()}), 0);
  }
  return checksum;
}

/// A parameter's or a buffer's.
std::vector<std::string_view> namesOf(const auto &tensor) {
  std::vector<std::string_view> names{plan::text(tensor.name())};
  for (const flatbuffers::String *alias : plan::items(tensor.aliases()))
    names.push_back(plan::text(alias));
  return names;
}

/// Up to the rounding of a model that was saved in 16 bits.
bool holdsValuesOf(const StoredTensor &tensor, const plan::Buffer &buffer) {
  const NumberType *own = NumberType::named(plan::text(buffer.type()));
  if (!own || !tensor.holdsNumbers() ||
      !std::ranges::equal(tensor.shape, plan::items(buffer.shape())))
    return false;
  const NumberType &type = *NumberType::named(tensor.typeName);
  size_t count = tensor.bytes / type.bytes;
  if (count * own->bytes != plan::items(buffer.bytes()).size())
    return false;
  std::vector<std::byte> bytes(tensor.bytes);
  tensor.read(0, type.bytes, bytes);
  double tolerance = type.isFloat && type.bytes == 2 ? 0x1p-8 : 0;
  for (size_t index = 0; index < count; ++index) {
    double found = 0, expected = 0;
    type.load(&bytes[index * type.bytes], {&found, 1});
    own->load(buffer.bytes()->data() + index * own->bytes, {&expected, 1});
    if (std::abs(found - expected) > tolerance * std::abs(found))
      return false;
  }
  return true;
}

/// A buffer is a constant of the plan, so weights cannot bring another.
void matchBuffers(const plan::Model &model, const StoredTensors &tensors,
                  std::set<std::string_view> &known) {
  for (const plan::Buffer *buffer : plan::items(model.buffers()))
    for (std::string_view name : namesOf(*buffer)) {
      known.insert(name);
      if (auto found = tensors.byName.find(name);
          found != tensors.byName.end() && !holdsValuesOf(found->second, *buffer))
        fail("{}: the buffer '{}' differs from the one that was compiled in; export the model with "
             "these weights loaded, and compile that",
             tensors.origin.string(), name);
    }
}

/// Masks and rotary frequencies, which older transformers saved and every model recomputes.
bool isDerivedBuffer(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with(".inv_freq");
}

} // namespace

InitialWeights::InitialWeights(const plan::Plan &plan,
                               const std::optional<std::filesystem::path> &source, uint64_t seed)
    : plan(plan), seed(seed), stored(plan::items(plan.parameters()).size()),
      storedChecksums(stored.size()), sources(source ? source->string() : "random weights") {
  if (source)
    match(isArchive(*source) ? Archive(*source).weights() : StoredTensors(*source, "model"), false);

  std::string_view folder = plan::text(plan.model()->adapter_path());
  StoredTensors adapter = folder.empty() ? StoredTensors() : StoredTensors(folder, "adapter_model");
  for (const plan::TrainedRows *rows : plan::items(plan.model()->trained_rows()))
    startTrainedRows(*rows, adapter);
  if (!folder.empty()) {
    match(adapter, true);
    sources += fmt::format(" with the adapter {}", folder);
  }

  ChunkReader reader;
  for (size_t index = 0; index < stored.size(); ++index)
    if (stored[index])
      storedChecksums[index] = scan(*stored[index], *plan.parameters()->Get(index), reader);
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
  if (stored[index] || trainedRows.contains(index))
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

void InitialWeights::match(const StoredTensors &tensors, bool adapter) {
  std::set<std::string_view> known;
  if (!adapter)
    matchBuffers(*plan.model(), tensors, known);
  for (size_t index = 0; index < stored.size(); ++index) {
    const plan::Parameter &parameter = *plan.parameters()->Get(index);
    if (parameter.adapter() != adapter || trainedRows.contains(index))
      continue;
    std::vector<std::string_view> names = namesOf(parameter);
    std::string_view loadedName;
    for (std::string_view name : names) {
      auto found = tensors.byName.find(name);
      if (found == tensors.byName.end() || name == loadedName)
        continue;
      known.insert(name);
      checkTensor(found->second, name, parameter);
      if (!stored[index]) {
        stored[index] = found->second;
        loadedName = name;
      } else if (!holdSameValues(*stored[index], found->second, plan::elementCount(parameter))) {
        fail("{}: '{}' and '{}' differ, but the model ties them; set 'tie_word_embeddings' to "
             "false in config.json and compile again",
             tensors.origin.string(), loadedName, name);
      }
    }
    if (!stored[index])
      fail("{}: has no tensor '{}'; compile with the config that belongs to these weights",
           tensors.origin.string(), names.front());
  }

  std::vector<std::string_view> unused;
  for (const auto &[name, tensor] : tensors.byName)
    if (!known.contains(name) && !isDerivedBuffer(name))
      unused.push_back(name);
  if (!unused.empty())
    fail("{}: the model has no place for '{}'{}; compile with the config that belongs to these "
         "weights, or save them without what it lacks",
         tensors.origin.string(), unused.front(),
         unused.size() > 1 ? fmt::format(" and {} more", unused.size() - 1) : "");
}

void InitialWeights::read(size_t parameter, int64_t first, std::span<float> values) const {
  const std::optional<StoredTensor> &tensor = stored[parameter];
  if (tensor)
    readFloats(*tensor, first, values);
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
      int64_t end =
          std::min(slot->offset() + plan::elementCount(parameter), shardStart + shardElements);
      for (int64_t at = std::max(slot->offset(), shardStart); at < end; at += kChunkElements) {
        int64_t first = at - slot->offset(), count = std::min(kChunkElements, end - at);
        std::span<const std::byte> chunk =
            tensor ? reader.read(*tensor, first, count, type)
                   : reader.compute(*this, slot->parameter(), first, count, type);
        arena.write(*bucket->storage(), plan::bytesFor(bucket->type(), at - shardStart),
                    quantized ? quantizer.quantize(chunk, type) : chunk);
      }
    }
  }
}

} // namespace zerocc::runtime
