// A file with no replaced tensor is copied. Any other is laid out again.

#include "tools/driver/ReplaceTensors.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <fcntl.h>

namespace fs = std::filesystem;

namespace zerocc {
namespace {

using runtime::kChunkElements;
using runtime::StoredTensor;

/// One tensor of a new file.
struct Entry {
  std::string name;
  Replacement source;
  bool isReplaced;

  uint64_t bytes() const {
    return isReplaced ? source.values.floatCount() * plan::byteWidth(*source.like.floatType())
                      : source.values.bytes;
  }
};

void copyValues(const Entry &entry, const runtime::OffsetFile &file, uint64_t offset) {
  const StoredTensor &values = entry.source.values;
  std::vector<std::byte> bytes;
  std::vector<float> floats;

  for (uint64_t done = 0; done < entry.bytes(); done += bytes.size()) {
    bytes.resize(std::min<uint64_t>(kChunkElements, entry.bytes() - done));
    if (entry.isReplaced) {
      plan::DType type = *entry.source.like.floatType();
      floats.resize(bytes.size() / plan::byteWidth(type));
      runtime::readFloats(values, static_cast<int64_t>(done) / plan::byteWidth(type), floats);
      runtime::convertFloats(floats.data(), plan::DType::F32, bytes.data(), type,
                             std::ssize(floats));
    } else {
      values.file->read(values.offset + done, bytes);
    }
    file.write(offset + done, bytes);
  }
}

void writeShard(std::vector<Entry> entries, const fs::path &path) {
  // In their old order, the widest elements still come first, and stay aligned.
  std::ranges::sort(entries, {}, [](const Entry &entry) { return entry.source.like.offset; });
  runtime::SafetensorsLayout layout;
  std::vector<uint64_t> offsets;
  offsets.reserve(entries.size());
  for (const Entry &entry : entries)
    offsets.push_back(layout.add(entry.name, entry.source.like.typeName, entry.source.values.shape,
                                 entry.bytes()));

  runtime::OffsetFile file(path, O_WRONLY | O_CREAT | O_EXCL);
  std::string header = layout.header();
  file.write(0, std::as_bytes(std::span(header)));
  for (size_t index = 0; index < entries.size(); ++index)
    copyValues(entries[index], file, header.size() + offsets[index]);
}

void writeIndex(const fs::path &original, const std::map<fs::path, std::vector<Entry>> &shards,
                const fs::path &folder) {
  json::object places;
  uint64_t bytes = 0;
  for (const auto &[path, entries] : shards)
    for (const Entry &entry : entries) {
      places[entry.name] = path.filename().string();
      bytes += entry.bytes();
    }

  json::object index{{"metadata", json::object{{"total_size", bytes}}}, {"weight_map", places}};
  writeFile(folder / original.filename(), json::serialize(index) + "\n");
}

} // namespace

void copyWeights(const runtime::StoredTensors &weights,
                 const std::map<std::string, Replacement> &replacements, const fs::path &folder) {
  std::map<fs::path, std::vector<Entry>> shards;
  for (const auto &[name, tensor] : weights.byName) {
    if (tensor.file->path().parent_path() != weights.origin.parent_path())
      fail("{}: puts '{}' outside its folder; save the model again with save_pretrained",
           weights.origin.string(), name);
    if (!replacements.contains(name))
      shards[tensor.file->path()].push_back({name, {tensor, tensor}, /*isReplaced=*/false});
  }
  for (const auto &[name, replacement] : replacements)
    shards[replacement.like.file->path()].push_back({name, replacement, /*isReplaced=*/true});

  for (const auto &[path, entries] : shards) {
    if (std::ranges::any_of(entries, &Entry::isReplaced))
      writeShard(entries, folder / path.filename());
    else
      copyForWriting(path, folder);
  }

  if (shards.contains(weights.origin))
    return;
  if (replacements.empty())
    copyForWriting(weights.origin, folder);
  else
    writeIndex(weights.origin, shards, folder);
}

void copyForWriting(const fs::path &file, const fs::path &folder) {
  fs::copy_file(file, folder / file.filename());
  fs::permissions(folder / file.filename(), fs::perms::owner_write, fs::perm_options::add);
}

} // namespace zerocc
