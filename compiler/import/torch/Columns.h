// The inputs of an exported model that the data feeds.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_COLUMNS_H
#define ZEROCC_COMPILER_IMPORT_TORCH_COLUMNS_H

#include "compiler/import/torch/Program.h"
#include "compiler/import/torch/Scope.h"

namespace zerocc::torch {

/// The inputs that the data feeds. Each is an argument of the model, with the rows first.
class Columns {
public:
  Columns(const Program &program, const std::string &file);

  /// The micro-batch.
  int64_t rows() const { return rowCount; }

  /// Adds an argument to the current Scope's function.
  Tensor read(const Input &input);

  /// Follows each use of indices back to the elements of a row that it holds, and bounds those.
  /// Returns the uses that must still be checked as the model runs.
  std::vector<Check> findBounds(std::vector<Check> uses);

  struct Column {
    mlir::BlockArgument argument;
    plan::ColumnT description;
  };
  std::vector<Column> all;

private:
  bool applyBounds(const Check &use, llvm::ArrayRef<double> codes);

  const Program &program;
  int64_t rowCount = 0;
};

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_COLUMNS_H
