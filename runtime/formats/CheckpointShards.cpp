// Writes a checkpoint's shards, and reads ranges of tensors back from them.

#include "runtime/formats/CheckpointShards.h"

#include "runtime/base/Error.h"
#include "runtime/base/Hash.h"

#include <algorithm>
#include <cstring>
#include <fcntl.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

uint64_t checksumOf(std::span<const std::byte> bytes) {
  return hashName({reinterpret_cast<const char *>(bytes.data()), bytes.size()});
}

Manifest readManifestIn(const fs::path &folder) {
  if (!fs::is_directory(folder))
    fail("{}: is not a folder; name a checkpoint-STEP folder", folder.string());
  if (fs::exists(folder / kManifestName))
    return readManifest(folder / kManifestName);
  if (fs::exists(shardPath(folder, 0)))
    failDamagedCheckpoint(folder / kManifestName, "it is missing");
  fail("{}: has no {}, so training cannot go on from it; name a checkpoint-STEP folder that zerocc "
       "wrote without --save_only_model. To start anew from a model's weights, give "
       "--model_name_or_path or --adapter_name_or_path",
       folder.string(), kManifestName);
}

} // namespace

fs::path shardPath(const fs::path &folder, size_t rank) {
  return folder / fmt::format("rank-{:05}.bin", rank);
}

//===--- Writing ---===//

ShardWriter::ShardWriter(const fs::path &path)
    : file(path, O_WRONLY | O_CREAT | O_TRUNC), chunk(kShardChunkBytes) {}

void ShardWriter::add(std::string_view key, uint64_t first, uint64_t bytes, const Source &source) {
  if (bytes > 0)
    ranges.push_back(json::array{key, first, bytes});
  for (uint64_t done = 0; done < bytes;) {
    uint64_t count = std::min(bytes - done, chunk.size() - filled);
    source(done, std::span(chunk).subspan(filled, count));
    done += count;
    filled += count;
    if (filled == chunk.size())
      flush();
  }
}

void ShardWriter::add(std::string_view key, std::string_view text) {
  add(key, 0, text.size(), [&](uint64_t offset, std::span<std::byte> out) {
    std::memcpy(out.data(), &text[offset], out.size());
  });
}

void ShardWriter::flush() {
  std::span<const std::byte> bytes = std::span(chunk).first(std::exchange(filled, 0));
  checksums.emplace_back(checksumOf(bytes));
  file.write(written, bytes);
  written += bytes.size();
  // The disk works while the next chunks are fetched, and the same few pages of the kernel's cache
  // serve the whole file, which is much faster than taking fresh ones.
  constexpr uint64_t kStretch = 8 * kShardChunkBytes, kInFlight = 5 * kStretch;
  if (written % kStretch != 0)
    return;
  file.startSync(written - kStretch, kStretch);
  if (written >= kInFlight)
    file.evict(written - kInFlight, kStretch);
}

Manifest::Shard ShardWriter::finish() {
  if (filled > 0)
    flush();
  std::string index = json::serialize(
      json::object{{"ranges", std::move(ranges)}, {"checksums", std::move(checksums)}});
  file.write(written, std::as_bytes(std::span(index)));
  file.sync();
  return {written, index.size(), hashName(index)};
}

//===--- Reading ---===//

Checkpoint::Checkpoint(fs::path given)
    : folder(std::move(given)), manifest(readManifestIn(folder)) {
  for (size_t shard = 0; shard < manifest.shards.size(); ++shard)
    readIndex(shard);
  for (auto &[key, parts] : ranges) {
    std::ranges::sort(parts, {}, &Range::first);
    uint64_t end = 0;
    for (const Range &range : parts)
      if (range.first != std::exchange(end, end + range.bytes))
        failDamagedCheckpoint(shardPath(folder, range.shard),
                              fmt::format("its part of '{}' does not meet the one before", key));
  }
}

void Checkpoint::readIndex(size_t shard) {
  const Manifest::Shard &expected = manifest.shards[shard];
  fs::path path = shardPath(folder, shard);
  std::error_code error;
  uint64_t bytes = fs::file_size(path, error), whole = expected.dataBytes + expected.indexBytes;
  if (error)
    failDamagedCheckpoint(path, error.message());
  if (bytes != whole)
    failDamagedCheckpoint(path,
                          fmt::format("it has {} bytes, and was saved with {}", bytes, whole));
  std::string index(expected.indexBytes, ' ');
  OffsetFile(path, O_RDONLY).read(expected.dataBytes, std::as_writable_bytes(std::span(index)));
  if (hashName(index) != expected.checksum)
    failDamagedCheckpoint(path, "its index does not match the manifest's checksum");
  try {
    addRanges(shard, parseJson(index, path.native()));
  } catch (const std::exception &) {
    failDamagedCheckpoint(path, "its index is malformed");
  }
}

/// Throws whatever Boost.JSON does if the index has the wrong form.
void Checkpoint::addRanges(size_t shard, const json::value &index) {
  uint64_t offset = 0, end = manifest.shards[shard].dataBytes;
  for (const json::value &entry : index.at("ranges").as_array()) {
    Range range{entry.at(1).to_number<uint64_t>(), entry.at(2).to_number<uint64_t>(), shard,
                offset};
    if (range.bytes == 0 || range.bytes > end - offset)
      throw std::out_of_range("a range lies outside the data");
    offset += range.bytes;
    ranges[std::string(entry.at(0).as_string())].push_back(range);
  }
  std::vector<uint64_t> &own = checksums.emplace_back();
  for (const json::value &checksum : index.at("checksums").as_array())
    own.push_back(checksum.to_number<uint64_t>());
  if (offset != end || own.size() != (end + kShardChunkBytes - 1) / kShardChunkBytes)
    throw std::out_of_range("the index does not cover the data");
}

uint64_t Checkpoint::size(std::string_view key) const {
  auto found = ranges.find(key);
  return found == ranges.end() ? 0 : found->second.back().first + found->second.back().bytes;
}

void CheckpointReader::read(std::string_view key, uint64_t first, uint64_t bytes,
                            const Sink &sink) {
  if (bytes == 0)
    return;
  if (first + bytes > checkpoint.size(key))
    fail("{}: lacks all or part of '{}'; resume from another checkpoint",
         checkpoint.folder.string(), key);
  const std::vector<Checkpoint::Range> &ranges = checkpoint.ranges.find(key)->second;
  auto range = std::ranges::upper_bound(ranges, first, {}, &Checkpoint::Range::first) - 1;
  for (uint64_t done = 0; done < bytes;) {
    uint64_t within = first + done - range->first;
    std::span<const std::byte> part = fetch(range->shard, range->offset + within);
    part = part.first(std::min<uint64_t>({part.size(), range->bytes - within, bytes - done}));
    sink(done, part);
    done += part.size();
    if (within + part.size() == range->bytes)
      ++range;
  }
}

std::span<const std::byte> CheckpointReader::fetch(size_t shard, uint64_t offset) {
  std::pair wanted(shard, offset / kShardChunkBytes);
  uint64_t start = wanted.second * kShardChunkBytes;
  if (held != wanted) {
    held.reset();
    fs::path path = shardPath(checkpoint.folder, shard);
    chunk.resize(std::min(kShardChunkBytes, checkpoint.manifest.shards[shard].dataBytes - start));
    OffsetFile(path, O_RDONLY).read(start, chunk);
    if (checksumOf(chunk) != checkpoint.checksums[shard][wanted.second])
      failDamagedCheckpoint(path, fmt::format("bytes {} to {} do not match their checksum", start,
                                              start + chunk.size()));
    held = wanted;
  }
  return std::span(chunk).subspan(offset - start);
}

} // namespace zerocc::runtime
