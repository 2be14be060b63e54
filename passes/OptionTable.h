// Lets a pass or a pipeline take `StepOptions` as text, without declaring any of them again.

#ifndef ZEROCC_PASSES_OPTIONTABLE_H
#define ZEROCC_PASSES_OPTIONTABLE_H

#include "dialects/zero/Mesh.h"
#include "passes/Options.h"

#include "mlir/Pass/Pass.h"

#include <deque>

namespace zerocc {

struct OptionRow {
  llvm::StringLiteral name, help;
  /// Returns false if the text is no value of this option.
  bool (*parse)(StepOptions &options, llvm::StringRef text);
};

llvm::ArrayRef<OptionRow> optionTable();

using OptionErrorHandler = llvm::function_ref<mlir::LogicalResult(const llvm::Twine &)>;

/// Rows of the table, registered with MLIR's parser for a pass or for a pipeline.
template <typename Owner>
class TextOptions {
public:
  /// With no `names`, all of them.
  TextOptions(Owner &owner, llvm::ArrayRef<llvm::StringRef> names) {
    for (const OptionRow &row : optionTable()) {
      if (!names.empty() && !llvm::is_contained(names, row.name))
        continue;
      rows.push_back(&row);
      texts.emplace_back(owner, row.name, llvm::cl::desc(row.help), llvm::cl::ValueOptional);
    }
  }

  /// Sets those that the parser has met.
  mlir::LogicalResult apply(StepOptions &options, OptionErrorHandler onError) const {
    for (auto [row, text] : llvm::zip_equal(rows, texts))
      if (text.getNumOccurrences() > 0 && !row->parse(options, text.getValue()))
        return onError("'" + text.getValue() + "' is no value of '" + row->name + "'. " +
                       row->help + "\n");
    return mlir::success();
  }

private:
  std::vector<const OptionRow *> rows;
  std::deque<typename Owner::template Option<std::string>> texts;
};

/// A pass that reads `StepOptions`. Run alone, it takes those in `names` as its own options.
template <typename GeneratedBase>
class ConfiguredPass : public GeneratedBase {
public:
  ConfiguredPass(StepOptions options, std::vector<llvm::StringRef> names)
      : options(std::move(options)), names(std::move(names)), text(*this, this->names) {}
  ConfiguredPass(const ConfiguredPass &other)
      : GeneratedBase(other), options(other.options), names(other.names), text(*this, names) {}

  mlir::LogicalResult initializeOptions(llvm::StringRef given,
                                        OptionErrorHandler onError) override {
    if (failed(GeneratedBase::initializeOptions(given, onError)))
      return mlir::failure();
    return text.apply(options, onError);
  }

protected:
  StepOptions options;

private:
  std::vector<llvm::StringRef> names;
  TextOptions<mlir::Pass> text;
};

/// The float type that an option names.
mlir::Type floatTypeOf(plan::DType type, mlir::MLIRContext *context);

/// The optimizer's rule outside Muon's buckets.
zero::Algorithm algorithmOf(Optimizer optimizer);

} // namespace zerocc

#endif // ZEROCC_PASSES_OPTIONTABLE_H
