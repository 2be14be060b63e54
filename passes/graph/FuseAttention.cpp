// Recognises attention that is written out as matmuls, masks and a softmax, and replaces it by
// `graph.attention`.

#include "dialects/graph/TensorBuilder.h"
#include "kernels/CudaLimits.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/graph/Head.h"
#include "passes/graph/Masks.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHFUSEATTENTION
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

namespace {

using Shape = SmallVector<int64_t>;

/// weights = dropout(softmax(mask(scale * query * key'))), and then `output` = weights * value.
struct Match {
  MatmulOp scores, output;
  DropoutOp dropout;
  double scale = 1;
  /// Absent if some mask is no band.
  std::optional<Band> band = Band();
};

/// Looks through reshapes that regroup only the leading axes.
Value beneathRegrouping(Value matrices) {
  auto reshape = matrices.getDefiningOp<ReshapeOp>();
  bool regroups = reshape && reshape->hasOneUse() &&
                  shapeOf(reshape.getInput()).take_back(2) == shapeOf(reshape).take_back(2);
  return regroups ? beneathRegrouping(reshape.getInput()) : matrices;
}

bool isPlainProduct(MatmulOp product) {
  return !product.getAddend() && product.getAlpha().isExactlyValue(1) &&
         elementTypeOf(product.getLhs()).isF32();
}

/// Takes one step from masked and scaled scores towards their matmul. Null if there is none.
Value unmask(Value scores, Match &match, MaskReader &masks) {
  auto narrow = [&](std::optional<Band> band) {
    match.band = band && match.band ? *match.band & *band : std::optional<Band>();
  };
  if (std::optional<Scaled> scaled = matchScaled(scores); scaled && scaled->factor > 0) {
    match.scale *= scaled->factor;
    return scaled->value;
  }
  if (auto select = scores.getDefiningOp<arith::SelectOp>())
    for (bool visible : {true, false})
      if (masks.hides(select->getOperand(visible ? 2 : 1), match.scale)) {
        narrow(masks.ofCondition(select.getCondition(), visible));
        return select->getOperand(visible ? 1 : 2);
      }
  if (auto add = scores.getDefiningOp<arith::AddFOp>()) {
    std::optional<Band> band = masks.ofBias(add.getLhs(), match.scale);
    narrow(band ? band : masks.ofBias(add.getRhs(), match.scale));
    return band ? add.getRhs() : add.getLhs();
  }
  return {};
}

std::optional<Match> matchAttention(MatmulOp output, MaskReader &masks) {
  if (!isPlainProduct(output) || output.getTransposeLhs())
    return {};
  Match match{.output = output};
  Value weights = beneathRegrouping(output.getLhs());
  match.dropout = weights.getDefiningOp<DropoutOp>();
  if (match.dropout && weights.hasOneUse())
    weights = beneathRegrouping(match.dropout.getInput());
  auto softmax = weights.getDefiningOp<SoftmaxOp>();
  if (!softmax || !weights.hasOneUse())
    return {};
  for (Value scores = softmax.getInput(); scores; scores = unmask(scores, match, masks)) {
    scores = beneathRegrouping(scores);
    if (match.scores = scores.getDefiningOp<MatmulOp>(); match.scores)
      return isPlainProduct(match.scores) ? match : std::optional<Match>();
  }
  return {};
}

/// The same with each head once, if `heads` repeats each several times in a row along `axis`.
Value withoutRepeats(TensorBuilder &b, Value heads, int64_t axis) {
  if (auto transpose = heads.getDefiningOp<TransposeOp>())
    return b.transpose(withoutRepeats(b, transpose.getInput(), transpose.getPermutation()[axis]),
                       transpose.getPermutation());
  auto reshape = heads.getDefiningOp<ReshapeOp>();
  auto repeat = (reshape ? reshape.getInput() : heads).getDefiningOp<BroadcastOp>();
  if (!repeat)
    return heads;
  // The repeats are the last of the axes that became `axis`.
  ArrayRef<int64_t> shape = shapeOf(heads), after = shape.drop_front(axis + 1);
  ArrayRef<int64_t> source = shapeOf(repeat.getInput());
  Shape once(shapeOf(repeat));
  if (once.size() <= after.size() || ArrayRef(once).take_back(after.size()) != after ||
      (source.size() > after.size() && source.drop_back(after.size()).back() != 1))
    return heads;
  int64_t repeats = std::exchange(once[once.size() - after.size() - 1], 1);
  if (shape[axis] % repeats != 0)
    return heads;
  return b.reshape(b.broadcast(repeat.getInput(), once),
                   withLength(heads, axis, shape[axis] / repeats).getShape());
}

/// What keeps the kernels from taking a match, or nothing.
StringRef obstacleTo(Match match) {
  ArrayRef<int64_t> scores = shapeOf(match.scores);
  int64_t queries = scores.end()[-2], keys = scores.back(), size = shapeOf(match.output).back();
  if (shapeOf(match.scores.getLhs()).take_back(2)[!match.scores.getTransposeLhs()] != size)
    return "its values' heads differ in size from its keys'";
  if (size > kernels::cuda::kMaxHeadSize)
    return "its heads are too large";
  if (match.dropout &&
      llvm::product_of(scores.drop_back(2)) % shapeOf(match.dropout.getKeys())[0] != 0)
    return "it has dropout, and no axis for the rows";
  if (!match.band)
    return "its mask depends on an input, or is neither causal nor a window";
  bool isFull = match.band->nearest <= 1 - keys && match.band->farthest >= queries - 1;
  bool isCausal = match.band->nearest == 0 && match.band->farthest >= 0 && queries == keys;
  return isFull || isCausal ? "" : "its mask is neither causal nor a causal window";
}

void fuse(Match match) {
  TensorBuilder b(match.output.getLoc(), match.output);
  ArrayRef<int64_t> batch = shapeOf(match.scores).drop_back(2);
  int64_t rows = batch.empty() ? 1 : batch[0];
  if (match.dropout)
    rows = shapeOf(match.dropout.getKeys())[0];
  int64_t heads = llvm::product_of(batch) / rows;
  auto split = [&](Value matrices, bool transposed) {
    ArrayRef<int64_t> matrix = shapeOf(matrices).take_back(2);
    return b.transpose(b.reshape(matrices, {rows, heads, matrix[0], matrix[1]}),
                       transposed ? Shape{0, 3, 1, 2} : Shape{0, 2, 1, 3});
  };
  Value query = split(match.scores.getLhs(), match.scores.getTransposeLhs());
  Value key = split(match.scores.getRhs(), !match.scores.getTransposeRhs());
  Value value = split(match.output.getRhs(), match.output.getTransposeRhs());
  if (Value fewerKeys = withoutRepeats(b, key, 2), fewerValues = withoutRepeats(b, value, 2);
      fewerKeys.getType() == fewerValues.getType()) {
    key = fewerKeys;
    value = fewerValues;
  }

  int64_t length = shapeOf(query)[1];
  Value mixed =
      b.attention(query, key, value,
                  {.scale = static_cast<float>(match.scale),
                   .causal = match.band->nearest == 0,
                   .window = match.band->farthest + 1 < length ? match.band->farthest + 1 : 0,
                   .dropout = match.dropout ? match.dropout.getRate().convertToFloat() : 0,
                   .keys = match.dropout ? match.dropout.getKeys() : Value()});
  if (match.dropout)
    mixed.getDefiningOp<AttentionOp>().setSalt(match.dropout.getSalt());
  match.output.replaceAllUsesWith(
      b.reshape(b.transpose(mixed, {0, 2, 1, 3}), shapeOf(match.output)));
}

struct FuseAttention : zerocc::impl::GraphFuseAttentionBase<FuseAttention> {
  void runOnOperation() override {
    constexpr int64_t kScoresWorthAWarning = 1024 * 1024;
    func::FuncOp model = requireFunction(getOperation(), kModelFunction, "a model must define it");
    if (!model)
      return signalPassFailure();
    MaskReader masks;
    bool warned = false;
    for (MatmulOp product : llvm::to_vector(model.getOps<MatmulOp>())) {
      std::optional<Match> match = matchAttention(product, masks);
      if (!match)
        continue;
      if (StringRef obstacle = obstacleTo(*match); obstacle.empty())
        fuse(*match);
      else if (llvm::product_of(shapeOf(match->scores).take_back(2)) >= kScoresWorthAWarning &&
               !std::exchange(warned, true))
        emitWarning(product.getLoc())
            << "this attention stores all its scores, which takes time and memory, since "
            << obstacle << "; rows of a causal model that are padded on the right need no mask";
    }
    eraseDeadOps(model.front());
  }
};

} // namespace
