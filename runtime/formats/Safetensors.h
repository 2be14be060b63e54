// Reading the safetensors format.

#ifndef ZEROCC_RUNTIME_FORMATS_SAFETENSORS_H
#define ZEROCC_RUNTIME_FORMATS_SAFETENSORS_H

#include "runtime/formats/Plan.h"

#include <functional>
#include <map>
#include <memory>
#include <optional>

namespace zerocc::runtime {

/// An open file that is read and written at offsets, so that processes can share it.
class OffsetFile {
public:
  /// `flags` are those of open(2).
  OffsetFile(std::filesystem::path path, int flags);
  OffsetFile(const OffsetFile &) = delete;
  OffsetFile &operator=(const OffsetFile &) = delete;
  ~OffsetFile();

  const std::filesystem::path &path() const { return name; }
  void read(uint64_t offset, std::span<std::byte> bytes) const;
  void write(uint64_t offset, std::span<const std::byte> bytes) const;
  /// Returns when the file, or a folder's list of names, is on the disk.
  void sync() const;
  /// Has the disk start on a range, without waiting for it.
  void startSync(uint64_t offset, uint64_t bytes) const;
  /// Waits for a range to be written, and frees its pages in the kernel's cache.
  void evict(uint64_t offset, uint64_t bytes) const;

private:
  std::filesystem::path name;
  int descriptor;
};

class FourBitMatrix;

struct StoredTensor {
  std::shared_ptr<const OffsetFile> file;
  std::string typeName;
  std::vector<int64_t> shape;
  uint64_t offset, bytes;
  /// In elements. Empty if those lie in row-major order, as they always do in safetensors.
  std::vector<int64_t> strides;
  /// Set if the file has it in 4 bits. The other members then describe the floats that those stand
  /// for.
  std::shared_ptr<const FourBitMatrix> packed = {};

  /// Reads whole elements of `width` bytes, in row-major order from the `first` on.
  void read(int64_t first, int64_t width, std::span<std::byte> elements) const;
  /// Whether its type is a NumberType, and its bytes are what its shape needs.
  bool holdsNumbers() const;
  /// None unless it is F32, BF16 or F16.
  std::optional<plan::DType> floatType() const;
  /// Its elements, if it has such a type.
  int64_t floatCount() const { return static_cast<int64_t>(bytes) / plan::byteWidth(*floatType()); }
};

/// The tensors of `STEM.safetensors` in a folder, or of the shards that its index names.
struct StoredTensors {
  StoredTensors() = default;
  StoredTensors(const std::filesystem::path &folder, std::string_view stem);
  static bool existIn(const std::filesystem::path &folder, std::string_view stem);
  /// Of one file.
  explicit StoredTensors(const std::filesystem::path &file);

  /// The file or the index, for messages.
  std::filesystem::path origin;
  std::map<std::string, StoredTensor, std::less<>> byName;
};

/// Lays tensors out end to end, for a new file.
class SafetensorsLayout {
public:
  /// Returns the tensor's offset from the end of the header.
  uint64_t add(std::string_view name, std::string_view typeName, const std::vector<int64_t> &shape,
               uint64_t bytes);

  /// All that the file has before its data.
  std::string header() const;
  uint64_t dataBytes() const { return end; }

private:
  /// Those of the header's JSON object.
  std::string members = R"("__metadata__":{"format":"pt"})";
  uint64_t end = 0;
};

/// Both types are floats. Narrowing rounds to nearest even.
void convertFloats(const void *source, plan::DType from, void *destination, plan::DType to,
                   int64_t elements);

/// Whether none of these floats is infinite or NaN.
bool areFinite(std::span<const std::byte> elements, plan::DType type);

/// A tensor of floats, from element `first` on.
void readFloats(const StoredTensor &tensor, int64_t first, std::span<float> values);

/// To the nearest values of a float type.
void roundFloats(std::span<float> values, plan::DType type);

/// Fills the span with a tensor's floats, from element `first` on.
using FloatSource = std::function<void(int64_t first, std::span<float>)>;

/// The transpose of a matrix of `rows` x `columns`, from its element `first` on.
void readTransposed(const FloatSource &matrix, int64_t rows, int64_t columns, int64_t first,
                    std::span<float> values);

/// Weights pass through buffers of this many elements.
constexpr int64_t kChunkElements = int64_t{1} << 18;

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FORMATS_SAFETENSORS_H
