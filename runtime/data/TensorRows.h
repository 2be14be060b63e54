// Reads rows of data from a .safetensors file.

#ifndef ZEROCC_RUNTIME_DATA_TENSORROWS_H
#define ZEROCC_RUNTIME_DATA_TENSORROWS_H

#include "runtime/base/WatchedFile.h"
#include "runtime/formats/NumberType.h"
#include "runtime/formats/Safetensors.h"

namespace zerocc::runtime {

/// A .safetensors file with a tensor for each of a model's columns, whose first axis counts rows.
class TensorRows {
public:
  /// Checks the first `most` rows against the columns, and keeps those.
  TensorRows(const std::filesystem::path &path, const plan::Model &model, int64_t most);

  const std::string &path() const { return file; }
  int64_t size() const { return rows; }
  /// Equal for the same numbers, whatever type they are stored in.
  uint64_t fingerprint() const { return digest; }

  /// Writes a row in its column's type.
  void read(size_t column, int64_t row, std::byte *out) const;
  /// Gives back the memory of the rows that were read.
  void releasePages() const;
  void checkUnchanged() const { contents.checkUnchanged(); }

private:
  struct Source {
    const plan::Column &column;
    const NumberType &type;
    /// In the file, and as it is named there.
    std::string_view bytes;
    std::string name;
  };

  void addSource(const plan::Column &column, const std::string &name, const StoredTensor &tensor);
  void scan(const Source &source);
  void checkFloats(const Source &source, int64_t first, std::span<const double> numbers) const;
  void checkIntegers(const Source &source, int64_t first, std::span<const double> numbers) const;

  std::string file;
  WatchedFile contents;
  std::vector<Source> sources;
  int64_t rows = 0;
  uint64_t digest = 0;
};

/// The names of a model's columns, quoted, for a message.
std::string listColumns(const plan::Model &model);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_TENSORROWS_H
