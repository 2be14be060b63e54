// Builds the graph ops and declares the parameters of each shared layer.

#include "compiler/import/ModelBuilder.h"

#include "dialects/graph/Parameters.h"

#include <numbers>

using namespace mlir;

namespace zerocc {

static constexpr StringLiteral kHead = "lm_head", kRewardHead = "score";

ModelBuilder::Scope::Scope(ModelBuilder &builder, const Twine &name)
    : builder(builder), outerLength(builder.path.size()), outerLocation(builder.getLoc()) {
  builder.path += ((builder.path.empty() ? "" : ".") + name).str();
  builder.setLoc(NameLoc::get(builder.getStringAttr(builder.path)));
}

ModelBuilder::Scope::~Scope() {
  builder.path.resize(outerLength);
  builder.setLoc(outerLocation);
}

ModelBuilder::ModelBuilder(ModuleOp module, Field config, int64_t rows, int64_t length,
                           const BuildOptions &options)
    : TensorBuilder(module.getLoc(), module.getContext()), config(std::move(config)), rows(rows),
      length(length), options(options), vocabulary(this->config["vocab_size"].integer(1, 1 << 24)) {
  graph::kVocabularyAttr.set(module, vocabulary);
  Type tokens = RankedTensorType::get({rows, length}, getI32Type());
  Type keys = RankedTensorType::get({rows, 2}, getI32Type());
  setInsertionPointToEnd(module.getBody());
  SmallVector<Type> inputs{tokens, tokens, tokens, keys};
  if (options.segments)
    inputs.push_back(tokens);
  function = func::FuncOp::create(*this, graph::kModelFunction, getFunctionType(inputs, {}));
  setInsertionPointToEnd(function.addEntryBlock());
  constexpr const char *kInputs[] = {"input_ids", "targets", "positions", "row_keys", "segments"};
  for (size_t index : llvm::seq(inputs.size()))
    graph::setInputName(function.getArgument(index), kInputs[index]);
}

Value ModelBuilder::lengths() {
  if (!rowLengths)
    rowLengths =
        graph::addInput(function, "lengths", RankedTensorType::get({rows, 1}, getI32Type()));
  return rowLengths;
}

Value ModelBuilder::isReal() {
  if (!realTokens)
    realTokens = less(iota({rows, length}, 1), lengths());
  return realTokens;
}

graph::ParameterOp ModelBuilder::declare(StringRef name, Shape shape,
                                         graph::Initializer initializer, double scale) {
  InsertionGuard guard(*this);
  setInsertionPoint(function);
  std::string fullName = (path + "." + name).str();
  // A checkpoint of the model without its head lacks the first part of each name.
  ArrayAttr aliases = path == kHead || path == kRewardHead
                          ? ArrayAttr()
                          : getStrArrayAttr({StringRef(fullName).split('.').second});
  return graph::declareParameter(*this, getLoc(), fullName,
                                 RankedTensorType::get(shape, getF32Type()), initializer, scale,
                                 aliases);
}

graph::ParameterOp ModelBuilder::declareRandom(StringRef name, Shape shape, double gain) {
  return declare(name, shape, graph::Initializer::Normal,
                 gain * config["initializer_range"].number(0, 100));
}

Value ModelBuilder::read(graph::ParameterOp parameter) {
  return graph::ReadOp::create(*this, parameter.getType(), parameter.getSymName());
}

Value ModelBuilder::vector(StringRef name, Value like, double initial) {
  graph::ParameterOp parameter =
      declare(name, graph::shapeOf(like).back(), graph::Initializer::Constant, initial);
  parameter.setUndecayed(true);
  return read(parameter);
}

Value ModelBuilder::embedTokens(StringRef name, int64_t width, bool padded, double scale) {
  Scope scope(*this, name);
  std::optional<int64_t> paddingRow;
  if (Field pad = config["pad_token_id"]; padded && pad)
    paddingRow = (pad.integer(-vocabulary, vocabulary - 1) + vocabulary) % vocabulary;
  tokenEmbedding = declareRandom("weight", {vocabulary, width});
  Value ids = reshape(input(InputIds), rows * length);
  Value embedded = gather(read(tokenEmbedding), ids, paddingRow);
  if (scale != 1)
    embedded = mul(embedded, allowDowncast(splat(graph::typeOf(embedded), scale)));
  return options.embeddingNoise > 0 && !isDeterministic() ? addNoise(embedded) : embedded;
}

/// NEFTune's bound is alpha / sqrt(length * width). Trainer takes the length of the longest row in
/// a micro-batch, which would depend on the layout. Here each row has its own, to its last label.
Value ModelBuilder::addNoise(Value embedded) {
  int64_t width = graph::shapeOf(embedded).back();
  // The target in place p is the token in place p + 1.
  Value ends = convert(add(iota({rows, length}, 1), 2.0), getF32Type());
  Value labelled =
      reduce(graph::Reduction::Max, select(less(input(Targets), 0.0), 1.0, ends), /*axis=*/1);
  Value bounds = mul(apply<math::RsqrtOp>(labelled), options.embeddingNoise / std::sqrt(width));

  Value ofTokens = reshape(broadcast(bounds, {rows, length}), {rows * length, 1});
  return noise(embedded, ofTokens);
}

Value ModelBuilder::noise(Value x, Value bound) {
  return graph::NoiseOp::create(*this, x.getType(), x, broadcast(bound, graph::shapeOf(x)),
                                input(RowKeys), /*salt=*/0);
}

Value ModelBuilder::embedPositions(StringRef name, int64_t count, int64_t width) {
  Scope scope(*this, name);
  Value indices = reshape(positions(), rows * length);
  return gather(read(declareRandom("weight", {count, width})), indices);
}

Value ModelBuilder::project(Value x, graph::ParameterOp weight, bool transposed, bool bias) {
  Value product = matmul(x, read(weight), {.transposeRhs = transposed});
  return bias ? add(product, vector("bias", product, 0)) : product;
}

Value ModelBuilder::linear(StringRef name, Value x, int64_t width, bool bias) {
  Scope scope(*this, name);
  graph::ParameterOp weight = declareRandom("weight", {width, graph::shapeOf(x).back()});
  weight.setHiddenMatrix(true);
  return project(x, weight, /*transposed=*/true, bias);
}

Value ModelBuilder::conv1d(StringRef name, Value x, int64_t width, double gain) {
  Scope scope(*this, name);
  graph::ParameterOp weight = declareRandom("weight", {graph::shapeOf(x).back(), width}, gain);
  weight.setHiddenMatrix(true);
  return project(x, weight, /*transposed=*/false, /*bias=*/true);
}

Value ModelBuilder::normalize(Value x, const Field &epsilon) {
  Value meanSquare = mean(mul(x, x), -1);
  return mul(x, apply<math::RsqrtOp>(add(meanSquare, epsilon.number(0, 1))));
}

Value ModelBuilder::rmsNorm(StringRef name, Value x, const Field &epsilon) {
  Scope scope(*this, name);
  Value unit = normalize(x, epsilon);
  return mul(unit, vector("weight", x, 1));
}

Value ModelBuilder::gemmaNorm(StringRef name, Value x, const Field &epsilon) {
  Scope scope(*this, name);
  Value unit = normalize(x, epsilon);
  return mul(unit, add(broadcast(vector("weight", x, 0), graph::shapeOf(x)), 1.0));
}

Value ModelBuilder::layerNorm(StringRef name, Value x, const Field &epsilon) {
  Scope scope(*this, name);
  Value unit = normalize(sub(x, mean(x, -1)), epsilon);
  Value scaled = mul(unit, vector("weight", x, 1));
  return add(scaled, vector("bias", x, 0));
}

Value ModelBuilder::activation(Value x, const Field &kind) {
  kind.choice({"silu", "swish", "gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "relu"});
  std::string name = StringRef(kind.string()).lower();
  if (name == "silu" || name == "swish")
    return mul(x, apply<graph::SigmoidOp>(x));
  if (name == "relu")
    return select(less(0.0, x), x, 0.0);
  if (name == "gelu") {
    Value erf = apply<math::ErfOp>(mul(x, std::numbers::sqrt2 / 2));
    return mul(x, add(mul(erf, 0.5), 0.5));
  }
  // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative u.
  constexpr double kTwiceSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  Value factor = add(mul(mul(x, x), 0.044715 * kTwiceSlope), kTwiceSlope);
  return mul(x, apply<graph::SigmoidOp>(mul(x, factor)));
}

float ModelBuilder::rateOf(const Field &rate) const {
  return rate && !isDeterministic() ? rate.number(0, 0.9999) : 0;
}

Value ModelBuilder::dropout(Value x, const Field &rate) {
  return TensorBuilder::dropout(x, input(RowKeys), rateOf(rate));
}

Value ModelBuilder::splitHeads(Value x, int64_t size) {
  return reshape(x, {rows, length, graph::shapeOf(x).back() / size, size});
}

Value ModelBuilder::causalAttention(Value query, Value key, Value value, double scale,
                                    int64_t window, const Field &dropoutRate, double softcap) {
  Value output = attention(query, key, value,
                           {.scale = static_cast<float>(scale),
                            .window = window < length ? window : 0,
                            .dropout = rateOf(dropoutRate),
                            .segments = options.segments ? input(Segments) : Value(),
                            .keys = input(RowKeys),
                            .softcap = static_cast<float>(softcap)});
  Shape shape = graph::shapeOf(output);
  return reshape(output, {rows * length, shape[2] * shape[3]});
}

Value ModelBuilder::logits(Value hidden, bool bias, double softcap) {
  graph::ParameterOp weight = tokenEmbedding;
  if (config["tie_word_embeddings"].boolean())
    weight.setAliasesAttr(
        getArrayAttr({getStringAttr(kHead + ".weight"), weight.getAliasesAttr()[0]}));
  else
    weight = declareRandom("weight", {vocabulary, graph::shapeOf(hidden).back()});

  Value plain = project(hidden, weight, /*transposed=*/true, bias);
  return softcap > 0 ? mul(apply<math::TanhOp>(div(plain, softcap)), softcap) : plain;
}

/// Every token gets a reward, so that tiles and split rows need not move the hidden states.
Value ModelBuilder::rewards(Value hidden) {
  Value weight =
      read(declare("weight", {1, graph::shapeOf(hidden).back()}, graph::Initializer::Constant, 0));
  Value ofTokens = reshape(sum(mul(hidden, weight), 1), {rows, length});

  Value isLast = equal(iota({rows, length}, 1), sub(lengths(), 1.0));
  return sum(select(isLast, ofTokens, 0.0), 1);
}

Loss ModelBuilder::lossOfAnswers(Value sums) {
  auto addFloats = [&](StringRef name, Shape shape) {
    return graph::addInput(function, name, RankedTensorType::get(shape, getF32Type()));
  };
  Value answers = addFloats("answers", {rows, 2});
  Value numbers = addFloats("numbers", plan::kPreferenceNumbers);
  auto number = [&](int64_t index) { return slice(numbers, 0, index, 1); };

  Value targets = sumOfRows(select(less(input(Targets), 0.0), 0.0, 1.0));
  return preferenceLoss(
      *this, options.objective, options.pairLoss,
      {.sum = sums,
       .reference = slice(answers, 1, 0, 1),
       .count = select(less(targets, 1.0), 1.0, targets),
       .sign = slice(answers, 1, 1, 1)},
      {number(0), number(1), number(2), number(3), number(4), number(5), number(6), number(7)});
}

Loss ModelBuilder::loss(Value hidden, bool bias, double softcap) {
  if (options.objective == plan::Objective::Rm) {
    Scope scope(*this, kRewardHead);
    return lossOfAnswers(rewards(hidden));
  }

  Scope scope(*this, kHead);
  bool perToken = plan::learnsPreferences(options.objective);
  Value predicted = logits(hidden, bias, softcap);
  auto entropy = graph::CrossEntropyOp::create(*this, predicted,
                                               reshape(input(Targets), rows * length), perToken);
  return perToken ? lossOfAnswers(neg(sumOfRows(entropy.getSum())))
                  : Loss{entropy.getSum(), entropy.getCount()};
}

void ModelBuilder::finish(const Loss &loss, Value routing) {
  SmallVector<Value> results{loss.sum, loss.count, routing, loss.scores};
  llvm::erase(results, Value());

  func::ReturnOp::create(*this, results);
  function.setType(getFunctionType(function.getArgumentTypes(), ValueRange(results)));
}

} // namespace zerocc
