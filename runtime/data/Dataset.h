// The rows that a run trains or evaluates on.

#ifndef ZEROCC_RUNTIME_DATA_DATASET_H
#define ZEROCC_RUNTIME_DATA_DATASET_H

#include "runtime/data/Documents.h"
#include "runtime/formats/Objective.h"

#include <functional>
#include <optional>
#include <ranges>

namespace zerocc::runtime {

class TensorRows;

struct DataOptions {
  /// By default, text is packed and examples are not.
  std::optional<bool> packing;
  /// Packs, and keeps documents of text apart too.
  bool neat = false;
  /// This many examples at a time are packed among themselves.
  int64_t packingGroup = 1000;
  int64_t maxSamples = INT64_MAX;
  std::filesystem::path scratchFolder = ".";
  plan::Objective objective = plan::Objective::Unnamed;
};

/// Turns a file that needs Python, or a folder of them, into a token file.
using Tokenize = std::function<std::filesystem::path(const std::filesystem::path &)>;

/// Whether a data file, or a folder of them, goes through `Tokenize`.
bool needsTokenizing(const std::filesystem::path &path);

/// Documents laid out in rows, none longer than the plan's, or else rows of tensors. It holds no
/// memory that grows with the data, and copies share their files.
///
/// With preferences a row is an example, whose pieces are the chosen and the rejected answer; or
/// for KTO the answer, its mismatched row and its tag.
class Dataset {
public:
  /// A stretch of a row whose positions count from 0, and that no target reaches out of.
  struct Piece {
    std::span<const int32_t> ids, labels;
  };
  /// A range of pieces, which allocates nothing. By default it is empty.
  struct Row {
    uint64_t first = 0, end = 0;
    /// In packed text, the row's first token.
    uint64_t start = 0;
  };

  Dataset(Documents documents, std::string name, DataShape shape, const DataOptions &options);
  Dataset(const std::filesystem::path &path, DataShape shape, const Tokenize &tokenize,
          const DataOptions &options = {});
  Dataset(std::shared_ptr<const TensorRows> tensors, std::string name);

  /// Null for documents. Otherwise a row has no pieces, and is number `first` of these.
  const TensorRows *tensors() const { return tensorRows.get(); }

  int64_t size() const { return rows; }
  Row row(int64_t index) const;
  auto pieces(Row row) const {
    return std::views::iota(row.first, row.end) |
           std::views::transform([this, row](uint64_t index) { return piece(row, index); });
  }

  /// Of one of KTO's examples.
  bool isDesirable(Row example) const { return document(example.end - 1).ids.front() != 0; }
  /// No row's `end` is higher.
  size_t documentCount() const { return documents.ends.size(); }

  /// In tokens.
  int64_t length(Row row) const;

  /// Equal for the same rows in the same order, whatever kind of file they came from.
  uint64_t fingerprint() const { return digest; }

  /// The JSON of a `TokenDescription`, or empty.
  const std::string &description() const { return documents.description; }

  /// Fails if the file has been changed since it was opened.
  void checkUnchanged() const;

  /// Gives back the memory of the rows that were read. They stay valid.
  void releasePages() const;

  /// Takes random rows out, once, and returns them: a number, or below 1 a fraction rounded up.
  /// Where a row of the data became several documents, those go together.
  Dataset holdOut(double amount, uint64_t seed);

private:
  int64_t countHeldOut(double amount, int64_t available) const;
  void mix(uint64_t value);
  template <typename T, typename Check>
  void scan(std::span<const T> values, const Check &check);
  void checkTokens(DataShape shape, bool asLabels);
  void checkLengths();
  void checkKindOfExamples() const;
  void checkPreferences() const;
  void packExamples();
  Piece stretch(uint64_t start, uint64_t length) const;
  Piece document(size_t index) const;
  Piece piece(Row row, uint64_t index) const;

  Documents documents;
  std::shared_ptr<const TensorRows> tensorRows;
  std::string name;
  DataOptions options;
  int64_t rowLength = 0, documentsPerRow = 1;
  bool packed = false, neat = false;
  uint64_t digest = 0;

  // Packed examples: the documents of all rows, and where each row's end.
  std::span<const uint64_t> members, memberEnds;
  std::shared_ptr<const void> packingStorage;

  // After `holdOut`, the rows are a range of a permutation of all.
  int64_t allRows = 0, firstRow = 0, rows = 0;
  std::optional<uint64_t> splitKey;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_DATASET_H
