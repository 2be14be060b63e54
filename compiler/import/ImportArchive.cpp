// Imports a torch.export archive as a model: its inputs, its program and its loss.

#include "compiler/import/Model.h"
#include "compiler/import/torch/Columns.h"
#include "compiler/import/torch/CustomBackward.h"
#include "compiler/import/torch/Filler.h"
#include "compiler/import/torch/MeanLoss.h"
#include "compiler/import/torch/MergedInputs.h"
#include "compiler/import/torch/State.h"
#include "compiler/import/torch/Translate.h"
#include "passes/Utilities.h"
#include "runtime/formats/TokenColumns.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
namespace fs = std::filesystem;

namespace zerocc {
namespace {

using runtime::Archive;
using torch::Columns;

/// What `zerocc-export` knows and the graph does not say.
struct Note {
  explicit Note(const Archive &archive) {
    constexpr int64_t kVersion = 1;
    const std::string member = "extra/zerocc.json";
    exists = archive.has(member);
    if (!exists)
      return;
    json::object note = archive.readJson(member);
    if (int64_t version = note.at("version").as_int64(); version != kVersion)
      fail("{}: '{}' has version {}, and this zerocc reads {}; use a newer one, or export again "
           "with its zerocc-export",
           archive.path().string(), member, version, kVersion);
    if (!note.at("source").is_null())
      source = std::string(note.at("source").as_string());
    if (!note.at("config").is_null())
      config = json::serialize(note.at("config").as_object());
    if (const json::value *names = note.if_contains("untrained");
        names && !names->as_array().empty())
      untrained = names->at(0).as_string();
    for (const auto &[name, first] : note.at("ties").as_object())
      ties.emplace(name, first.as_string());
  }

  bool exists = false;
  /// The Hugging Face folder that the model came from, and its config.json.
  fs::path source;
  std::string config;
  torch::Ties ties;
  std::string untrained;
};

/// The folder with the model's tokenizer, and with its weights if the archive has none.
std::string findFolder(const fs::path &archive, const Note &note, bool needsWeights) {
  constexpr std::string_view kWeights[] = {"model.safetensors", "model.safetensors.index.json"};
  constexpr std::string_view kTokenizer[] = {"tokenizer.json", "tokenizer_config.json"};
  std::error_code unreadable;
  for (const fs::path &folder : {note.source, fs::absolute(archive).parent_path()})
    for (std::string_view name : needsWeights ? kWeights : kTokenizer)
      if (!folder.empty() && fs::exists(folder / name, unreadable))
        return fs::canonical(folder);
  return "";
}

/// As in a built-in model, where the planner gathers a parameter for its first read.
void moveReadsToTheirUses(Block &block) {
  DenseSet<Operation *> moved;
  for (Operation &op : block)
    for (Value operand : op.getOperands())
      if (auto read = operand.getDefiningOp<graph::ReadOp>(); read && moved.insert(read).second)
        read->moveBefore(&op);
}

/// Drops the arguments that nothing reads, and names the others.
void declareInputs(func::FuncOp function, Columns &columns, plan::ModelT &description) {
  Block &body = function.front();
  DenseMap<Value, std::string> names{{body.getArgument(0), "row_keys"},
                                     {body.getArgument(1), "shares"}};
  for (Columns::Column &column : columns.all) {
    if (column.argument.use_empty())
      continue;
    names[column.argument] = (graph::kColumnInput + Twine(description.columns.size())).str();
    description.columns.push_back(std::make_unique<plan::ColumnT>(std::move(column.description)));
  }
  // LoRA's dropout may yet need the keys.
  body.eraseArguments(
      [](BlockArgument each) { return each.use_empty() && each.getArgNumber() > 0; });
  Builder b(function);
  function.setType(
      b.getFunctionType(body.getArgumentTypes(), body.getTerminator()->getOperandTypes()));
  for (BlockArgument argument : body.getArguments())
    graph::setInputName(argument, names[argument]);
}

/// Adds the checks that the data's bounds do not settle, and returns their verdict, if any.
Value checkValues(ModuleOp module, Columns &columns, const std::string &file) {
  torch::Scope &scope = torch::Scope::current();
  // An integer that is wrong may then lead to an index that is.
  std::vector<Check> checks = scope.checks;
  llvm::append_range(checks, columns.findBounds(scope.indexChecks));
  try {
    return addChecks(scope, module, checks);
  } catch (const Error &error) {
    fail("{}: {}", file, error.what());
  }
}

/// Turns the mean `loss` of a whole micro-batch into the sum and the count of its real rows.
torch::SplitLoss weighLoss(Value loss, Value share, const Columns &columns,
                           plan::ModelT &description, const std::string &file) {
  torch::Scope &scope = torch::Scope::current();
  Block &body = *scope.getBlock();
  if (columns.rows() > 1 && torch::isBareSum(loss))
    warn("{}: the loss is a sum, and a step takes the mean of its micro-batches' losses, so it "
         "changes with the micro-batch; return a mean",
         file);

  SmallVector<Value> arguments;
  for (const Columns::Column &column : columns.all)
    arguments.push_back(column.argument);
  torch::RowFlow flow(body, arguments, columns.rows());
  description.filler_obstacle = flow.obstacle(loss);
  for (Operation &op : body) {
    op.removeAttr(torch::Scope::kKeptAxesAttr);
    op.removeAttr(torch::RowFlow::kWrittenAttr);
  }

  torch::SplitLoss split = torch::splitLoss(loss, columns.rows(), description);
  for (Operation &op : body)
    op.removeAttr(torch::Scope::kScalarDivisorAttr);
  if (split.isApproximate)
    warn("{}: not all terms of the loss are means over one count, so a step takes the mean of its "
         "micro-batches' losses. Where their counts of labels differ, that is not the loss of one "
         "large batch; to get that, divide all terms by the same count",
         file);

  // With an obstacle, the run sees to it that a micro-batch is all real or all filler.
  Value weight = description.filler_obstacle.empty()
                     ? torch::leaveOutFiller(flow, share, split.countInModel)
                     : share;
  return {.sum = scope.mul(split.sum, weight), .count = scope.mul(split.count, weight)};
}

void addModel(ModuleOp module, const Archive &archive, const torch::Program &program,
              torch::State &state, Columns &columns, plan::ModelT &description) {
  std::string file = archive.path();
  auto builder = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  auto function = func::FuncOp::create(
      builder, graph::kModelFunction,
      builder.getFunctionType({RankedTensorType::get({columns.rows(), 2}, builder.getI32Type()),
                               RankedTensorType::get({1}, builder.getF32Type())},
                              {}));
  Block &body = *function.addEntryBlock();
  torch::Scope scope(body, body.getArgument(0));
  state.declare(function, description);
  torch::Tensor loss = torch::translate(program, file, [&](const torch::Input &input) {
    return input.role == torch::Input::Data ? columns.read(input) : state.read(input);
  });
  SmallVector<Value> needed{scope.valueOf(loss)};
  if (Value verdict = checkValues(module, columns, file))
    needed.push_back(verdict);

  // Two means over the same labels then have the same count.
  auto result = func::ReturnOp::create(scope, needed);
  eraseDeadOps(body);
  IRRewriter rewriter(module.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);

  scope.setInsertionPoint(result);
  torch::SplitLoss split =
      weighLoss(result.getOperand(0), body.getArgument(1), columns, description, file);
  Value verdict = needed.size() > 1 ? result.getOperand(1) : Value();
  result->setOperands({split.sum, reportVerdict(scope, verdict, split.count)});
  eraseDeadOps(body);
  moveReadsToTheirUses(body);
  declareInputs(function, columns, description);
  if (description.columns.empty())
    fail("{}: the loss depends on no input; make `forward` take its data as tensors", file);
}

/// Sets the row length and the vocabulary, if the model takes rows of tokens.
void describeTokens(plan::ModelT &description, BatchLimits &limits) {
  using enum runtime::TokenColumn;
  int64_t tokens = INT32_MAX;
  for (const auto &column : description.columns) {
    std::optional<runtime::TokenColumn> kind = runtime::tokenColumnNamed(column->name);
    if (kind == InputIds && column->shape.size() == 1)
      limits.length = limits.positions = column->shape[0];
    if (kind == InputIds || kind == Labels)
      for (const plan::Bounds &bounds : column->bounds)
        tokens = std::min(tokens, bounds.most() + int64_t{1});
  }
  description.vocabulary = limits.length ? tokens : 0;
}

Model importProgram(const Archive &archive, MLIRContext &context) {
  std::string file = archive.path();
  torch::Program program(archive);
  torch::checkOperators(program, file);
  Note note(archive);
  torch::State state(archive, program, note.ties);
  Columns columns(program, file);
  if (!note.exists) {
    torch::checkForMergedInputs(archive, program);
    torch::checkForLostGradients(program, file);
  }

  context.loadDialect<graph::GraphDialect>();
  auto module = std::make_shared<OwningOpRef<ModuleOp>>(
      ModuleOp::create(NameLoc::get(StringAttr::get(&context, file))));
  auto description = std::make_shared<plan::ModelT>();
  addModel(**module, archive, program, state, columns, *description);
  std::string problem;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &found) { problem = found.str(); });
  if (failed(verify(**module)))
    archive.failDamaged(fmt::format("its graph is inconsistent ({})", problem));

  BatchLimits limits{.positions = 1, .rows = columns.rows(), .origin = file};
  describeTokens(*description, limits);
  description->config = note.config;
  if (state.hasWeights())
    description->archive = fs::absolute(archive.path()).lexically_normal();
  return {
      .folder = findFolder(archive.path(), note, !state.hasWeights()),
      .exported = description,
      .untrained = note.untrained,
      .limits = limits,
      .build = [module](int64_t, int64_t) { return OwningOpRef<ModuleOp>(module->get().clone()); }};
}

} // namespace

Model importArchive(const fs::path &path, MLIRContext &context, const BuildOptions &options) {
  if (options.segments)
    fail("'--neat_packing' cannot change the attention of {}; give '--packing' instead, or feed "
         "the model its masks from a .safetensors file",
         path.string());
  Archive archive(path);
  try {
    return importProgram(archive, context);
  } catch (const Error &) {
    throw;
  } catch (const std::exception &) {
    archive.failDamaged("its parts do not fit together");
  }
}

} // namespace zerocc
