// A checkpoint's data: strings of bytes under keys, of which each rank's file holds some ranges.

#ifndef ZEROCC_RUNTIME_FORMATS_CHECKPOINTSHARDS_H
#define ZEROCC_RUNTIME_FORMATS_CHECKPOINTSHARDS_H

#include "runtime/base/Json.h"
#include "runtime/formats/CheckpointManifest.h"
#include "runtime/formats/Safetensors.h"

#include <functional>

namespace zerocc::runtime {

/// Data is written, checksummed and read in chunks of this size, one at a time.
constexpr uint64_t kShardChunkBytes = uint64_t{1} << 20;

std::filesystem::path shardPath(const std::filesystem::path &folder, size_t rank);

class ShardWriter {
public:
  /// Fills the span with the bytes that lie that far into the range being added.
  using Source = std::function<void(uint64_t offset, std::span<std::byte>)>;

  explicit ShardWriter(const std::filesystem::path &path);

  /// Stores the range of `key` that starts at its byte `first`.
  void add(std::string_view key, uint64_t first, uint64_t bytes, const Source &source);
  void add(std::string_view key, std::string_view text);

  /// Returns once the file is on the disk.
  Manifest::Shard finish();

private:
  void flush();

  OffsetFile file;
  std::vector<std::byte> chunk;
  uint64_t filled = 0, written = 0;
  json::array ranges, checksums;
};

/// A checkpoint whose manifest, indexes and file sizes are checked. Data is checked as it is read.
class Checkpoint {
public:
  explicit Checkpoint(std::filesystem::path folder);

  /// 0 for a key that it lacks.
  uint64_t size(std::string_view key) const;

  std::filesystem::path folder;
  Manifest manifest;

private:
  friend class CheckpointReader;

  struct Range {
    uint64_t first, bytes;
    size_t shard;
    uint64_t offset;
  };

  void readIndex(size_t shard);
  void addRanges(size_t shard, const json::value &index);

  /// A key's ranges are in order, and leave no gap.
  std::map<std::string, std::vector<Range>, std::less<>> ranges;
  std::vector<std::vector<uint64_t>> checksums; // by shard and chunk
};

class CheckpointReader {
public:
  using Sink = std::function<void(uint64_t offset, std::span<const std::byte>)>;

  explicit CheckpointReader(const Checkpoint &checkpoint) : checkpoint(checkpoint) {}

  /// Gives `sink` that range of `key`, in order, in parts that are checked first.
  void read(std::string_view key, uint64_t first, uint64_t bytes, const Sink &sink);
  void read(std::string_view key, const Sink &sink) { read(key, 0, checkpoint.size(key), sink); }
  void verify(std::string_view key) {
    read(key, [](uint64_t, std::span<const std::byte>) {});
  }

private:
  /// From `offset` to the end of its chunk.
  std::span<const std::byte> fetch(size_t shard, uint64_t offset);

  const Checkpoint &checkpoint;
  std::vector<std::byte> chunk;
  std::optional<std::pair<size_t, uint64_t>> held;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FORMATS_CHECKPOINTSHARDS_H
