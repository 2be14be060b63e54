// `graph-expand-experts`: writes out a mixture as sorting, grouped matmuls and, where ranks hold
// different experts, the collectives that carry tokens to them.

#include "dialects/graph/TensorBuilder.h"
#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHEXPANDEXPERTS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;
using zero::CollectiveKind;

namespace {

/// One projection of this rank's experts.
struct Projection {
  ReadOp stack;
  /// LoRA's two, or none. With several ranks, each has a copy from every one of them.
  SmallVector<Value, 2> factors;
};

struct Tokens {
  Value rows, choices, weights;
};

/// Pairs of a token and one of its choices, sorted by expert.
struct Pairs {
  /// A token's values, and its weight for that expert.
  Value rows, weights;
  /// The pairs of each expert.
  Value sizes;
  /// The token of each pair, and the pairs of each token.
  Value tokens = {}, places = {};
};

class Expander {
public:
  Expander(MixtureOp op, int64_t ranks)
      : op(op), b(op.getLoc(), op), ranks(ranks), ownExperts(shapeOf(op.getDown())[0] / ranks),
        chosen(shapeOf(op.getChoices())[1]),
        gateUp(projectionOf(op.getGateUp(), op.getGateUpFactors())),
        down(projectionOf(op.getDown(), op.getDownFactors())) {}

  /// Each pair goes to its expert and comes back alone, so that every sum is made as on one rank.
  /// Room is kept for the worst routing, which all travels.
  Value sendPairs() {
    Pairs sent = sort({op.getTokens(), op.getChoices(), op.getWeights()}, /*parts=*/ranks);
    Value rows = exchangeRounded(sent.rows), weights = exchange(sent.weights);
    Value sizes = exchange(sent.sizes);

    // Backwards, so that the backward pass hands over the gradients in the order of their sources.
    SmallVector<Value> results(ranks);
    int64_t expected = shapeOf(op.getTokens())[0] * chosen / ranks;
    for (int64_t source : llvm::reverse(llvm::seq(ranks)))
      results[source] = applyExperts(
          {from(source, rows), from(source, weights), from(source, sizes)}, expected, source);
    return combine(exchangeRounded(b.concat(results, 0)), sent);
  }

  /// Every token goes once to every rank, which returns its own experts' share of the sum.
  Value sendTokens(int64_t chunks) {
    int64_t count = shapeOf(op.getTokens())[0], length = llvm::divideCeilSigned(count, chunks);
    Value rows = b.allowDowncast(op.getTokens());

    SmallVector<Tokens> gathered;
    for (int64_t start = 0; start < count; start += length) {
      auto chunk = [&](Value all) {
        return b.slice(all, 0, start, std::min(length, count - start));
      };
      gathered.push_back(
          {.rows = communicate(CollectiveKind::AllGather, chunk(rows)),
           .choices = exchange(choicesByRank(chunk(op.getChoices()))),
           .weights = communicate(CollectiveKind::AllGather, chunk(op.getWeights()))});
    }

    SmallVector<Value> results;
    for (const Tokens &tokens : gathered) {
      Pairs pairs = sort(tokens, /*parts=*/1);
      int64_t expected = shapeOf(tokens.rows)[0] * chosen / ranks;
      Value shares = combine(applyExperts(pairs, expected, /*source=*/0), pairs);
      results.push_back(communicate(CollectiveKind::ReduceScatter, shares));
    }
    return b.allowDowncast(b.concat(results, 0));
  }

  /// Another chunk hides more of the transfers, but reads the weights again. So there are only as
  /// many as leave each expert a tall matmul.
  int64_t usualChunks() {
    constexpr int64_t kTallRows = 1024, kMostChunks = 4;
    int64_t rowsOfExpert = shapeOf(op.getTokens())[0] * chosen / ownExperts;
    return std::clamp<int64_t>(rowsOfExpert / kTallRows, 1, kMostChunks);
  }

private:
  //===--- Between ranks ---===//

  Value communicate(CollectiveKind kind, Value source) {
    if (ranks == 1)
      return source;

    int64_t rows = shapeOf(source)[0];
    rows = kind == CollectiveKind::AllGather       ? rows * ranks
           : kind == CollectiveKind::ReduceScatter ? rows / ranks
                                                   : rows;
    return zero::CommunicateOp::create(b, withLength(source, 0, rows), kind, source,
                                       zero::AxisKind::Expert, ranks);
  }

  Value exchange(Value parts) { return communicate(CollectiveKind::AllToAll, parts); }

  /// Values and gradients travel in the training type. One rank rounds them too, for the same bits.
  Value exchangeRounded(Value parts) { return b.allowDowncast(exchange(b.allowDowncast(parts))); }

  /// What one rank has sent in an exchange.
  Value from(int64_t source, Value parts) {
    int64_t length = shapeOf(parts)[0] / ranks;
    return b.slice(parts, 0, source * length, length);
  }

  /// A copy for each rank, in which its own experts are numbered from 0.
  Value choicesByRank(Value choices) {
    SmallVector<int64_t> shape{ranks, shapeOf(choices)[0], chosen};
    Value shifted = b.sub(choices, b.mul(b.iota(shape, 0), static_cast<double>(ownExperts)));
    return b.reshape(shifted, {shape[0] * shape[1], chosen});
  }

  /// Factors are small, and stay ordinary parameters. Sending each rank its experts' also brings
  /// their gradients back.
  Projection projectionOf(Value stack, ValueRange factors) {
    return {stack.getDefiningOp<ReadOp>(),
            llvm::map_to_vector<2>(factors, [&](Value factor) { return exchangeRounded(factor); })};
  }

  //===--- On one rank ---===//

  /// Into as many `parts`, each of one rank's experts, with room for all the pairs that those can
  /// get.
  Pairs sort(const Tokens &tokens, int64_t parts) {
    int64_t count = shapeOf(tokens.rows)[0], pairs = count * chosen;
    int64_t room = parts * count * std::min(chosen, ownExperts);
    auto indices = [&](int64_t length) { return RankedTensorType::get({length}, b.getI32Type()); };
    auto order = GroupByOp::create(b, indices(parts * ownExperts), indices(room), indices(pairs),
                                   b.reshape(tokens.choices, pairs), parts);

    Value sources = b.reshape(order.getSources(), {room, 1});
    Value ofTokens =
        b.select(b.less(sources, 0.0), -1.0, b.div(sources, static_cast<double>(chosen)));
    Value places = b.reshape(order.getPlaces(), {count, chosen});

    return {.rows = b.gatherSum(b.allowDowncast(tokens.rows), ofTokens, places),
            .weights = b.gatherSum(b.reshape(tokens.weights, {pairs, 1}), sources,
                                   b.reshape(order.getPlaces(), {pairs, 1})),
            .sizes = order.getSizes(),
            .tokens = ofTokens,
            .places = places};
  }

  Value combine(Value results, const Pairs &pairs) {
    return b.allowDowncast(b.gatherSum(results, pairs.places, pairs.tokens));
  }

  /// The weight is applied before the last matmul, whose result the backward pass then does not
  /// need.
  Value applyExperts(const Pairs &pairs, int64_t expectedRows, int64_t source) {
    auto multiply = [&](Value rows, Value stack, Value addend = {}) -> Value {
      return GroupedMatmulOp::create(b, withLength(rows, 1, shapeOf(stack)[1]), rows, stack,
                                     pairs.sizes, addend, /*transpose_lhs=*/false,
                                     /*transpose_rhs=*/true,
                                     expectedRows < shapeOf(rows)[0] ? expectedRows : 0);
    };
    auto project = [&](Value rows, Projection &projection) {
      Value stack = ReadOp::create(b, withLength(projection.stack, 0, ownExperts),
                                   projection.stack.getParameter(), /*term=*/source);
      Value product = multiply(rows, stack);
      if (projection.factors.empty())
        return product;

      Value narrow = multiply(rows, from(source, projection.factors[0]));
      return multiply(b.mul(narrow, op.getScale().convertToDouble()),
                      from(source, projection.factors[1]), product);
    };

    Value both = project(pairs.rows, gateUp);
    int64_t inner = shapeOf(both)[1] / 2;
    Value gate = b.slice(both, 1, 0, inner), up = b.slice(both, 1, inner, inner);
    Value active = b.mul(b.mul(gate, b.apply<SigmoidOp>(gate)), up);
    return project(b.mul(active, pairs.weights), down);
  }

  MixtureOp op;
  TensorBuilder b;
  int64_t ranks, ownExperts, chosen;
  Projection gateUp, down;
};

struct ExpandExperts : ConfiguredPass<zerocc::impl::GraphExpandExpertsBase<ExpandExperts>> {
  explicit ExpandExperts(const StepOptions &options = {})
      : ConfiguredPass(options, {"expert-ranks", "expert-chunks", "reproducible"}) {}

  void runOnOperation() override {
    SmallVector<MixtureOp> mixtures;
    getOperation().walk([&](MixtureOp op) { mixtures.push_back(op); });
    if (mixtures.empty())
      return markAllAnalysesPreserved();

    SymbolTable symbols(getOperation());
    for (MixtureOp op : mixtures)
      if (failed(expand(op, symbols)))
        return signalPassFailure();
  }

  LogicalResult expand(MixtureOp op, SymbolTable &symbols) {
    int64_t ranks = options.expertRanks.value_or(1), experts = shapeOf(op.getDown())[0];
    if (ranks < 1 || experts % ranks != 0)
      return op.emitOpError("has experts that 'expert-ranks' does not divide");

    SmallVector<ReadOp> reads;
    for (Value stack : {op.getGateUp(), op.getDown()}) {
      auto read = stack.getDefiningOp<ReadOp>();
      auto parameter = read ? symbols.lookup<ParameterOp>(read.getParameter()) : nullptr;
      if (!parameter || !stack.hasOneUse())
        return op.emitOpError("needs stacks that are read from parameters, for it alone");

      parameter.setType(withLength(stack, 0, experts / ranks));
      parameter.setParts(ranks);
      reads.push_back(read);
    }

    Expander expander(op, ranks);
    int64_t chunks = options.expertChunks > 0 ? options.expertChunks : expander.usualChunks();
    op.replaceAllUsesWith(ranks == 1 || options.reproducible ? expander.sendPairs()
                                                             : expander.sendTokens(chunks));
    op.erase();
    for (ReadOp read : reads)
      read.erase();
    return success();
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createGraphExpandExperts(const StepOptions &options) {
  return std::make_unique<ExpandExperts>(options);
}
