// Routes each token to the experts with the highest softmax, as transformers does.

#include "compiler/import/SparseLayers.h"

using namespace mlir;

namespace zerocc {

constexpr int64_t kMostExperts = 4096, kMostChosen = 64;

/// Other mixtures' routers have these keys. A config that borrows one expects other choices.
static void refuseOtherRouters(const Field &config) {
  constexpr const char *kRemedy =
      "only a softmax router that takes its largest experts is supported";
  for (const char *key : {"scoring_func", "score_function", "router_score_function"})
    if (config[key] && !config[key].is("softmax"))
      config[key].reject("{}", kRemedy);
  if (config["topk_method"] && !config["topk_method"].is("greedy"))
    config["topk_method"].reject("{}", kRemedy);
  for (const char *key : {"n_group", "topk_group", "routed_scaling_factor"})
    if (config[key] && config[key].number(0, 1e9) != 1)
      config[key].reject("{}", kRemedy);
}

SparseLayers::SparseLayers(ModelBuilder &b, Style style) : b(b), style(std::move(style)) {
  refuseOtherRouters(b.config);
  b.config["hidden_act"].choice({"silu", "swish"});

  // Either key may be the one that a file has, and the family's default is under the last.
  experts = b.config["num_local_experts"].orElse(b.config["num_experts"]).integer(1, kMostExperts);
  chosen = b.config["num_experts_per_tok"].integer(1, std::min(experts, kMostChosen));
}

Value SparseLayers::realRows() { return b.reshape(b.isReal(), {b.rows * b.length, 1}); }

graph::TopKOp SparseLayers::route(Value x, const std::string &storedPath) {
  ModelBuilder::Scope scope(b, "gate");
  graph::ParameterOp weight = b.declareRandom("weight", {experts, graph::shapeOf(x)[1]});
  if (style.stored != "mlp")
    weight.setPiecesAttr(b.getStrArrayAttr({storedPath + ".gate.weight"}));

  Value probabilities =
      b.apply<graph::SoftmaxOp>(b.matmul(x, b.read(weight), {.transposeRhs = true}));
  RankedTensorType largest = graph::withLength(probabilities, 1, chosen);
  return graph::TopKOp::create(b, largest, largest.clone(b.getI32Type()), probabilities);
}

void SparseLayers::tally(Value probabilities, Value choices) {
  Value columns = b.iota(graph::shapeOf(probabilities), 1),
        isChosen = b.splat(graph::typeOf(probabilities), 0);
  for (int64_t place : llvm::seq(chosen))
    isChosen = b.select(b.equal(columns, b.slice(choices, 1, place, 1)), 1.0, isChosen);

  loads.push_back(b.sum(isChosen, 0));
  masses.push_back(b.sum(b.select(realRows(), probabilities, 0.0), 0));
}

Value SparseLayers::readStack(StringRef name, ModelBuilder::Shape shape,
                              const std::string &storedPath, ArrayRef<StringRef> pieces) {
  graph::ParameterOp stack = b.declareRandom(name, shape);
  stack.setChosen(chosen);
  stack.setPiecesAttr(b.getArrayAttr(llvm::map_to_vector(pieces, [&](StringRef piece) -> Attribute {
    return b.getStringAttr(storedPath + ".experts.{}." + piece + ".weight");
  })));
  return b.read(stack);
}

Value SparseLayers::operator()(Value x) {
  std::string storedPath = b.currentPath() + "." + style.stored.str();
  ModelBuilder::Scope scope(b, "mlp");
  if (RankedTensorType type = graph::typeOf(x); style.jitter > 0 && !b.isDeterministic())
    x = b.mul(x, b.noise(b.splat(type, 1), b.splat(type, style.jitter)));

  graph::TopKOp top = route(x, storedPath);
  Value weights = top.getValues();
  if (style.normalizes)
    weights = b.div(weights, b.sum(weights, 1));

  // Padding goes to no expert, and so costs nothing there.
  Value choices = b.select(realRows(), top.getIndices(), -1.0);
  tally(top.getInput(), choices);

  ModelBuilder::Scope inExperts(b, "experts");
  int64_t width = graph::shapeOf(x)[1], inner = style.inner.integer(1, kMostWidth);
  Value gateUp =
      readStack("gate_up_proj", {experts, 2 * inner, width}, storedPath, {style.gate, style.up});
  Value down = readStack("down_proj", {experts, width, inner}, storedPath, {style.down});
  return graph::MixtureOp::create(b, x.getType(), x, choices, weights, gateUp, down, ValueRange(),
                                  ValueRange(), APFloat(1.0F));
}

/// The tokens of all layers are pooled, as in transformers. Even routing gives `chosen`.
Value SparseLayers::balanceLoss() {
  auto total = [&](ArrayRef<Value> terms) {
    return llvm::accumulate(terms.drop_front(), terms.front(),
                            [&](Value sum, Value term) { return b.add(sum, term); });
  };
  Value load = total(loads), mass = total(masses);

  Value pooled = b.div(b.sum(load, 1), static_cast<double>(chosen));
  pooled = b.select(b.less(0.0, pooled), pooled, 1.0);
  Value agreement = b.sum(b.mul(b.div(load, pooled), b.div(mass, pooled)), 1);
  return b.mul(agreement, static_cast<double>(experts));
}

void SparseLayers::finish(Value hidden) {
  if (loads.empty())
    return b.finish(b.loss(hidden));

  double coefficient = 0;
  if (b.options.balanceCoefficient)
    coefficient = *b.options.balanceCoefficient;
  else if (b.config["output_router_logits"].isSet())
    coefficient = b.config["router_aux_loss_coef"].number(0, 1e6);

  Value balance = balanceLoss();
  SmallVector<Value> figures = loads;
  figures.push_back(balance);
  Value routing = b.concat(figures, 1);

  Loss loss = b.loss(hidden);
  if (coefficient > 0)
    loss.sum = b.add(loss.sum, b.mul(b.reshape(balance, {1}), b.mul(b.meanCount(), coefficient)));
  b.finish(loss, b.reshape(routing, graph::shapeOf(routing)[1]));
}

} // namespace zerocc
