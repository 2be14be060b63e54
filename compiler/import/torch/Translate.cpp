// Walks an exported program, and applies the translation of each node's operator.

#include "compiler/import/torch/Translate.h"

#include "compiler/import/torch/Operators.h"
#include "compiler/import/torch/Precision.h"
#include "compiler/import/torch/RowFlow.h"
#include "compiler/import/torch/Scope.h"
#include "compiler/import/torch/Variable.h"

#include <fmt/format.h>

#include <deque>

namespace zerocc::torch {
namespace {

constexpr std::string_view kDynamicRemedy =
    "a plan is for fixed shapes, so mask with torch.where in its place";

/// By operator, each place once and in order.
using Unknown = std::map<std::string, std::vector<std::string>>;

bool dependsOnData(const Node &node, const Graph &graph) {
  return node.isSymbolic || std::ranges::any_of(node.results, [&](const std::string &name) {
           auto found = graph.tensors.find(name);
           return found != graph.tensors.end() &&
                  llvm::is_contained(found->second.shape, TensorMeta::kDynamic);
         });
}

void findUnknown(const Graph &graph, Unknown &unknown, std::optional<std::string> &firstDynamic) {
  constexpr size_t kMostPlaces = 8;
  for (const Node &node : graph.nodes) {
    if (const Argument *wrapped = node.wrappedGraph()) {
      findUnknown(*wrapped->graph, unknown, firstDynamic);
    } else if (!firstDynamic && dependsOnData(node, graph)) {
      firstDynamic = fmt::format("{} at {}", node.target, node.describePlace());
    } else if (!node.isSymbolic && !findOperator(node)) {
      std::vector<std::string> &places = unknown[node.target];
      if (places.size() < kMostPlaces && !llvm::is_contained(places, node.describePlace()))
        places.push_back(node.describePlace());
    }
  }
}

Shape withoutUnitAxes(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// Integers of 8 or 16 bits wrap around.
Tensor wrapped(const Tensor &x, const runtime::NumberType &type) {
  if (x.kind != Kind::Integer || type.bytes > 2)
    return x;
  int64_t span = int64_t{1} << (8 * type.bytes), least = type.name.starts_with('U') ? 0 : -span / 2;
  return ((x - least) & (span - 1)) + least;
}

/// What an operator gives, as the tensor that PyTorch found.
Tensor conform(const Tensor &result, const Call &call, size_t index) {
  require(withoutUnitAxes(result.shape) == withoutUnitAxes(call.shape(index)));
  return reshape(cast(result, call.kind(index)), call.shape(index));
}

llvm::SmallVector<mlir::Operation *> opsAddedBy(llvm::function_ref<void()> add) {
  mlir::Block &block = *Scope::current().getBlock();
  mlir::Operation *last = block.empty() ? nullptr : &block.back();
  add();
  auto first = last ? std::next(last->getIterator()) : block.begin();
  return llvm::to_vector(llvm::make_pointer_range(llvm::make_range(first, block.end())));
}

/// Tells a division that the model spells out from one inside an operator, such as `mean`.
void markWrittenDivisions(const Node &node, llvm::ArrayRef<mlir::Operation *> ops) {
  // `kl_div` takes its `batchmean` in Python, with a node of its own.
  bool divides = node.atenName().starts_with("div") || node.atenName().starts_with("true_divide");
  if (!divides || node.function == "kl_div")
    return;
  for (mlir::Operation *op : ops)
    if (mlir::isa<mlir::arith::DivFOp>(op))
      op->setAttr(RowFlow::kWrittenAttr, mlir::UnitAttr::get(op->getContext()));
}

/// Where in a node's arguments the tensor is that result `index` may share its memory with.
std::pair<size_t, size_t> findBase(const Node &node, const Operator &op, size_t index) {
  if (op.aliasing != Aliasing::WithEachTensor)
    return {0, 0};
  auto list = std::ranges::find(node.arguments, "tensors", &Argument::name);
  return {list - node.arguments.begin(), index};
}

/// Translates one graph. A wrapped graph has names of its own, and so a translator of its own.
class Translator {
public:
  Translator(const Graph &graph, const std::string &file, std::deque<Variable> &pool, int level)
      : graph(graph), file(file), pool(pool), level(level) {}

  void bind(const std::string &name, Variable &variable) { variables[name] = &variable; }
  Variable &operator[](const std::string &name) const { return *variables.at(name); }

  void run() {
    for (const Node &node : graph.nodes) {
      if (node.wrappedGraph()) {
        inlineWrapped(node);
        continue;
      }
      try {
        translate(node);
      } catch (const Error &error) {
        fail("{}: cannot import {}: {}\n  at {}", file, node.target, error.what(),
             node.describePlace());
      } catch (const std::exception &) {
        fail("{}: cannot import {}: this form of it is not supported, or the archive is damaged; "
             "write it with other operators\n  at {}",
             file, node.target, node.describePlace());
      }
    }
  }

private:
  static void locate(const Node &node) {
    Scope &b = Scope::current();
    mlir::Location place = b.getUnknownLoc();
    if (node.place.line > 0)
      place = mlir::FileLineColLoc::get(b.getContext(), node.place.file, node.place.line, 0);
    b.setLoc(
        mlir::NameLoc::get(b.getStringAttr(node.module.empty() ? "forward" : node.module), place));
    b.operatorName = node.target;
    b.place = node.describePlace();
  }

  Call callOf(const Node &node) const {
    Call::Operands operands;
    for (const Argument &argument : node.arguments) {
      std::vector<std::optional<Tensor>> &tensors = operands.emplace_back();
      for (const std::string &name : argument.values)
        tensors.push_back(name.empty() ? std::nullopt : std::optional((*this)[name].read()));
    }
    std::vector<const TensorMeta *> results;
    results.reserve(node.results.size());
    for (const std::string &name : node.results)
      results.push_back(&graph.tensors.at(name));
    return {node, std::move(operands), std::move(results)};
  }

  void translate(const Node &node) {
    locate(node);
    const Operator &op = *findOperator(node);
    Call call = callOf(node);
    refuseFloat64(node, graph, op);

    Tensors results;
    llvm::SmallVector<mlir::Operation *> added = opsAddedBy([&] { results = apply(op, call); });
    checkIntegers(node, graph, added);
    markWrittenDivisions(node, added);

    for (size_t index = 0; index < results.size(); ++index) {
      if (op.aliasing == Aliasing::Never || op.aliasing == Aliasing::IfUnchanged)
        results[index] = wrapped(results[index], *graph.tensors.at(node.results[index]).type);
      bind(node.results[index], hold(node, op, call, index, results[index]));
    }
  }

  static Tensors apply(const Operator &op, const Call &call) {
    Tensors results;
    for (size_t index = 0; index < call.resultCount(); ++index)
      results.push_back(expand(cast(0, call.kind(index)), call.shape(index)));
    if (std::ranges::none_of(results, &Tensor::elements))
      return results;
    results = op.translate(call);
    call.checkAllRead();
    // Those that are left out, such as a pooling's indices, are refused where they are used.
    results.erase(results.begin() + std::min(results.size(), call.resultCount()), results.end());
    for (size_t index = 0; index < results.size(); ++index)
      results[index] = conform(results[index], call, index);
    return results;
  }

  bool isView(const Node &node, const Operator &op, const Call &call, const Tensor &result) const {
    // Such as `squeeze_`. The nodes after it use its result.
    if (node.isInPlace())
      return op.aliasing == Aliasing::Always && node.atenName() != "detach_";
    if (op.aliasing == Aliasing::Never || op.aliasing == Aliasing::Always)
      return op.aliasing == Aliasing::Always;

    const Argument &bases = node.arguments.at(findBase(node, op, 0).first);
    const TensorMeta &from = graph.tensors.at(bases.values.at(0));
    const TensorMeta &to = graph.tensors.at(node.results[0]);
    if (op.aliasing == Aliasing::WithEachTensor)
      return bases.values.size() == node.results.size() && to.shape.size() >= from.shape.size();
    if (op.aliasing == Aliasing::IfNotCopied)
      return from.isContiguous() || !to.isContiguous();
    bool dropsOut = node.atenName().ends_with("dropout") && result != call.x();
    return from.type == to.type && from.strides == to.strides && !dropsOut && !call.flag("copy");
  }

  Variable &hold(const Node &node, const Operator &op, const Call &call, size_t index,
                 const Tensor &result) {
    bool aliases = isView(node, op, call, result);
    if (!aliases && !node.isInPlace())
      return pool.emplace_back(result, level);

    auto [argument, element] = findBase(node, op, index);
    Variable &first = (*this)[node.arguments.at(argument).values.at(element)];
    if (aliases)
      return pool.emplace_back(
          result, first, [&op, call = call, index, argument, element](const Tensor &base) mutable {
            call.replace(argument, element, base);
            return apply(op, call).at(index);
          });

    if (const std::string &state = first.owner().state; !state.empty())
      fail("it writes to {}, which would then differ with the layout; take the update out of "
           "`forward`. For a BatchNorm, call .eval() on the layer to freeze its statistics, give "
           "it track_running_stats=False, or use GroupNorm or LayerNorm",
           state);
    if (first.owner().level < level)
      fail("under no_grad, it writes to a tensor from outside; write to a clone");
    first.write(result);
    return first;
  }

  void inlineWrapped(const Node &node) {
    const Argument *wrapped = node.wrappedGraph();
    const Graph &inner = *wrapped->graph;
    bool stopsGradients =
        node.target.ends_with("set_grad_enabled") && node.arguments.at(0).numbers.at(0).number == 0;
    Translator translator(inner, file, pool, level + stopsGradients);
    size_t next = wrapped - node.arguments.data();
    for (const std::string &input : inner.inputs)
      translator.bind(input, (*this)[node.arguments.at(++next).values.at(0)]);
    translator.run();
    for (size_t index = 0; index < inner.outputs.size(); ++index)
      if (const std::string &output = inner.outputs[index]; !output.empty())
        bind(node.results.at(index),
             stopsGradients ? detached(translator[output]) : translator[output]);
  }

  /// Only what leaves `no_grad` is detached, so that the passes still see the patterns inside.
  Variable &detached(Variable &result) {
    Variable &owner = result.owner();
    if (owner.level <= level)
      return pool.emplace_back(detach(result.read()), result, detach);
    owner.write(detach(owner.read()));
    owner.level = level;
    return result;
  }

  const Graph &graph;
  const std::string &file;
  std::deque<Variable> &pool;
  int level;
  std::map<std::string, Variable *> variables;
};

} // namespace

void checkOperators(const Program &program, const std::string &file) {
  Unknown unknown;
  std::optional<std::string> firstDynamic;
  findUnknown(program.graph, unknown, firstDynamic);
  std::string message;
  if (!unknown.empty())
    message = fmt::format("\n{}: uses {} that zerocc lacks; write {} with those in "
                          "docs/reference/operators.md",
                          file, unknown.size() > 1 ? "operators" : "an operator",
                          unknown.size() > 1 ? "them" : "it");
  for (const auto &[target, places] : unknown)
    message += fmt::format("\n  {}\n    at {}", target, fmt::join(places, "\n    at "));
  if (firstDynamic)
    message += fmt::format("\n{}: a shape or a number is dynamic, since it depends on the data; {}"
                           "\n  {}",
                           file, kDynamicRemedy, *firstDynamic);
  if (!message.empty())
    fail("{}", message.substr(1));
}

Tensor translate(const Program &program, const std::string &file,
                 const std::function<Tensor(const Input &)> &provide) {
  std::deque<Variable> pool;
  Translator translator(program.graph, file, pool, 0);
  for (const Input &input : program.inputs) {
    if (!input.isUsed)
      continue;
    Variable &variable = pool.emplace_back(provide(input), 0);
    if (input.role != Input::Data)
      variable.state = fmt::format(
          "the {} '{}'", input.role == Input::Parameter ? "parameter" : "buffer", input.name);
    translator.bind(input.value, variable);
  }
  translator.run();
  return translator[program.loss].read();
}

} // namespace zerocc::torch
