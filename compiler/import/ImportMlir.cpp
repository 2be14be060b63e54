// Imports a model written in MLIR, after checking its nesting, sizes and inputs.

#include "compiler/import/Model.h"
#include "passes/graph/CheckLookups.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace zerocc {
namespace {

constexpr int64_t kDeepest = 256, kMostOps = 200'000, kMostAxes = 16, kMostChunks = 1024;
constexpr int64_t kMostAliasBytes = int64_t{64} << 20, kMostElementsLog2 = 40;

/// MLIR recurses into brackets and aliases, and prints aliases in full, with no limit of its own.
class NestingCheck {
public:
  NestingCheck(StringRef text, const std::string &file) : text(text), rest(text), file(file) {}

  void run() {
    while (!rest.empty()) {
      StringRef token = takeToken();
      if (token == "affine_map" || token == "affine_set")
        refuse("a model has no use for affine maps or sets; remove this one");
      if (depth == 0 && StringRef("#!").contains(token[0]) && rest.ltrim().starts_with("=")) {
        defining = &aliases[token];
        rest = rest.ltrim().drop_front().ltrim();
      } else if (depth == 0 && token == "\n") {
        defining = nullptr;
      } else {
        depth +=
            int{StringRef("([{<").contains(token[0])} - int{StringRef(")]}>").contains(token[0])};
        count(token);
      }
    }
  }

private:
  struct Expansion {
    int64_t depth = 0, bytes = 0;
  };

  StringRef takeToken() {
    auto isInWord = [](char c) { return llvm::isAlnum(c) || StringRef("_$.").contains(c); };
    size_t length = 1;
    if (rest.starts_with("//")) {
      length = rest.find_first_of("\r\n");
    } else if (rest.starts_with("->")) {
      length = 2;
    } else if (rest[0] == '"') {
      while (length < rest.size() && rest[length] != '"')
        length += rest[length] == '\\' ? 2 : 1;
      ++length;
    } else if (isInWord(rest[0]) || StringRef("#!%@^").contains(rest[0])) {
      length = rest.find_if_not(isInWord, 1);
    }
    StringRef token = rest.take_front(length);
    rest = rest.drop_front(token.size());
    return token;
  }

  void count(StringRef token) {
    Expansion inner = StringRef("#!").contains(token[0]) ? aliases.lookup(token) : Expansion();
    if (depth + inner.depth > kDeepest)
      refuse(fmt::format("nested more than {} levels deep; flatten it", kDeepest));
    if (defining == nullptr)
      return;
    defining->depth = std::max(defining->depth, depth + inner.depth);
    defining->bytes += std::ssize(token) + inner.bytes;
    if (defining->bytes > kMostAliasBytes)
      refuse(fmt::format("this alias stands for more than {} MiB of text; shorten it",
                         kMostAliasBytes >> 20));
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    fail("{}:{}: {}", file, 1 + text.drop_back(rest.size()).count('\n'), problem);
  }

  StringRef text, rest;
  const std::string &file;
  int64_t depth = 0;
  llvm::StringMap<Expansion> aliases;
  Expansion *defining = nullptr;
};

bool isWithinLimits(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return true;
  double elements = 1;
  for (int64_t size : tensor.getShape())
    elements *= std::max<int64_t>(size, 1);
  return tensor.getRank() <= kMostAxes && elements <= int64_t{1} << kMostElementsLog2;
}

/// Comes before the verifiers, whose products of sizes could overflow.
LogicalResult checkSizes(ModuleOp module) {
  int64_t ops = 0;
  WalkResult result = module.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    if (++ops > kMostOps)
      return emitError(op->getLoc()) << "a model has at most " << kMostOps << " ops; use fewer";
    auto parameter = dyn_cast<graph::ParameterOp>(op);
    TypeAttr declared = parameter ? parameter.getTypeAttr() : TypeAttr();
    if (llvm::all_of(op->getOperandTypes(), isWithinLimits) &&
        llvm::all_of(op->getResultTypes(), isWithinLimits) &&
        (!declared || isWithinLimits(declared.getValue())))
      return success();
    return emitError(op->getLoc()) << "a tensor has at most " << kMostAxes << " axes and 2^"
                                   << kMostElementsLog2 << " elements; make it smaller";
  });
  return failure(result.wasInterrupted());
}

LogicalResult checkInputs(func::FuncOp function, int64_t vocabulary, const BuildOptions &options,
                          BatchLimits &limits) {
  llvm::StringMap<BlockArgument> inputs;
  for (BlockArgument argument : function.getArguments()) {
    StringAttr name = graph::inputNameOf(argument);
    if (!name || !llvm::is_contained({"input_ids", "targets", "positions", "segments", "row_keys"},
                                     name.getValue()))
      return emitError(argument.getLoc())
             << "each argument of @model needs a 'graph.input' attribute: \"input_ids\", "
                "\"targets\", \"positions\", \"segments\" or \"row_keys\"";
    if (!inputs.try_emplace(name, argument).second)
      return emitError(argument.getLoc()) << "@model takes " << name << " twice; keep one";
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if (!type || !type.hasStaticShape() || type.getRank() != 2 ||
        !type.getElementType().isSignlessInteger(32))
      return emitError(argument.getLoc())
             << name << " must be a matrix of i32 with a fixed shape, such as tensor<2x128xi32>";
  }
  if (!inputs.contains("input_ids") || !inputs.contains("targets"))
    return emitError(function.getLoc()) << "@model must take \"input_ids\" and \"targets\"";
  if (options.segments && (!inputs.contains("segments") || inputs["segments"].use_empty()))
    return emitError(function.getLoc())
           << "under '--neat_packing', @model must use \"segments\" to keep documents apart; do "
              "so, or give '--packing' instead";

  ArrayRef<int64_t> shape = graph::shapeOf(inputs["input_ids"]);
  for (const auto &[name, argument] : inputs) {
    int64_t columns = name == "row_keys" ? 2 : shape[1];
    if (!graph::shapeOf(argument).equals({shape[0], columns}))
      return emitError(argument.getLoc()) << "\"" << name << "\" must be " << shape[0] << " x "
                                          << columns << ", to go with \"input_ids\"";
  }
  limits.rows = shape[0];
  limits.length = limits.positions = shape[1];
  return checkLookups(function, vocabulary);
}

/// Whether only passes may write an op or an attribute of this name.
bool isForPasses(StringRef name) {
  const StringRef kOfGraph[] = {graph::StackOp::getOperationName(), graph::kNeedsLabelsAttr.name,
                                graph::kWhyTiledAttr.name, "stacked", "labelled_first"};
  return name.starts_with("zero.") || name.starts_with("sched.") ||
         llvm::is_contained(kOfGraph, name);
}

/// A model is mathematics alone. How that is spread over ranks and scheduled is for the passes to
/// say, and the config's batch size counts on it.
LogicalResult checkIsUnplanned(ModuleOp module) {
  WalkResult result = module.walk([](Operation *op) -> WalkResult {
    SmallVector<StringRef> names{op->getName().getStringRef()};
    for (NamedAttribute attribute : op->getDiscardableAttrs())
      names.push_back(attribute.getName());

    for (StringRef mark : {"stacked", "labelled_first"})
      if (op->getInherentAttr(mark).value_or(nullptr))
        names.push_back(mark);

    for (StringRef name : names)
      if (isForPasses(name))
        return emitError(op->getLoc()) << "'" << name << "' is for the compiler to add; remove it";
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

LogicalResult checkModel(ModuleOp module, const BuildOptions &options, BatchLimits &limits) {
  auto function = module.lookupSymbol<func::FuncOp>(graph::kModelFunction);
  if (!function || !function.getBody().hasOneBlock())
    return emitError(module.getLoc()) << "a model needs a func.func @model of one block";
  std::optional<int64_t> vocabulary = graph::kVocabularyAttr.get(module);
  if (!vocabulary)
    return emitError(module.getLoc())
           << "the module must give its number of tokens, as in `module attributes "
              "{graph.vocabulary = 256}`";
  Type scalar = RankedTensorType::get({1}, Float32Type::get(module.getContext()));
  if (!function.getResultTypes().equals({scalar, scalar}))
    return emitError(function.getLoc())
           << "@model must return its loss as a sum and a count, each a tensor<1xf32>";
  for (auto loss : function.getOps<graph::LinearCrossEntropyOp>())
    if (static_cast<uint64_t>(graph::shapeOf(loss.getHidden())[0] - 1) / kMostChunks >=
        loss.getChunkRows())
      return emitError(loss.getLoc())
             << "a loss has at most " << kMostChunks << " chunks; make them taller";
  return checkInputs(function, *vocabulary, options, limits);
}

} // namespace

Model importMlir(std::string text, const std::string &file, MLIRContext &context,
                 const BuildOptions &options) {
  NestingCheck(text, file).run();
  context.loadDialect<graph::GraphDialect>();
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, file), {});
  std::string diagnostics;
  llvm::raw_string_ostream stream(diagnostics);
  SourceMgrDiagnosticHandler handler(sources, &context, stream);

  BatchLimits limits{.origin = file};
  ParserConfig config(&context, /*verifyAfterParse=*/false);
  auto parsed = std::make_shared<OwningOpRef<ModuleOp>>(parseSourceFile<ModuleOp>(sources, config));
  if (!*parsed || failed(checkSizes(**parsed)) || failed(checkIsUnplanned(**parsed)) ||
      failed(verify(**parsed)) || failed(checkModel(**parsed, options, limits)))
    fail("{}: is not a model in the graph dialect\n{}", file, StringRef(diagnostics).rtrim().str());
  return {.text = std::move(text), .limits = limits, .build = [parsed](int64_t, int64_t) {
            return OwningOpRef<ModuleOp>(parsed->get().clone());
          }};
}

} // namespace zerocc
