// `graph-tile-rows`: writes out each chain of row-wise ops once for each tile of the rows.

#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/graph/Randomness.h"
#include "passes/graph/RowWise.h"

#include <deque>

namespace zerocc {
#define GEN_PASS_DEF_GRAPHTILEROWS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

namespace {

//===--- How to cut ---===//

/// What a model's linear layers say of its shape.
struct Proportions {
  int64_t rows = 0;
  /// The width of the residual stream, and the most that a layer makes of a row.
  int64_t stream = 0, widest = 0;
};

Proportions measure(func::FuncOp model) {
  Dependencies depends(model);
  Proportions found;
  auto add = [&](Value input, int64_t outputs) {
    found.rows = std::max(found.rows, shapeOf(input)[0]);
    found.stream = std::max(found.stream, std::min(shapeOf(input)[1], outputs));
    found.widest = std::max(found.widest, outputs);
  };

  for (MatmulOp op : model.getOps<MatmulOp>())
    if (op.getType().getRank() == 2 && !op.getTransposeLhs() && depends.onBatch(op.getLhs()) &&
        !depends.onBatch(op.getRhs()))
      add(op.getLhs(), shapeOf(op)[1]);
  for (MixtureOp op : model.getOps<MixtureOp>())
    add(op.getTokens(),
        shapeOf(op.getChoices())[1] * std::max(shapeOf(op.getGateUp())[1], shapeOf(op)[1]));
  return found;
}

int64_t chooseTiles(Proportions model, bool reproducible) {
  // Each tile is written out in the IR, and reads the weights again.
  constexpr int64_t kMostTiles = 16, kUsualRows = 256;
  // A reproducible run is tiled even if it would fit without, so only where it may well not.
  constexpr int64_t kTallness = 16;
  if (model.rows == 0 || (reproducible && model.rows < kTallness * model.stream))
    return 1;

  int64_t wanted = llvm::PowerOf2Ceil(llvm::divideCeil(model.widest, model.stream));
  int64_t worthwhile = llvm::divideCeilSigned(model.rows, std::max(kUsualRows, model.stream));
  return std::min({wanted, kMostTiles, worthwhile});
}

/// The first row of each tile, and then the end. A tile has the rows of whole keys, or of part of
/// one.
SmallVector<int64_t> chooseCuts(const RowWise &rowWise, int64_t tiles) {
  // Tiles that start at multiples of this are aligned at any width, and need no copy.
  constexpr int64_t kAlignedRows = 128;
  int64_t ofKey = rowWise.rows / rowWise.keyRows;
  int64_t run = ofKey * llvm::divideCeil(rowWise.keyRows, tiles);
  int64_t height = llvm::divideCeil(run, llvm::divideCeil(tiles, rowWise.keyRows));
  if (height < run && height > kAlignedRows)
    height = llvm::alignTo(height, kAlignedRows);

  SmallVector<int64_t> cuts;
  for (int64_t start = 0; start < rowWise.rows; start += run)
    for (int64_t cut = start; cut < std::min(start + run, rowWise.rows); cut += height)
      cuts.push_back(cut);
  cuts.push_back(rowWise.rows);
  return cuts;
}

/// Until a chunk's logits take about as much as two residual streams.
void shortenChunks(LinearCrossEntropyOp loss) {
  constexpr int64_t kRowMultiple = 256, kMostChunks = 64;
  int64_t rows = shapeOf(loss.getHidden())[0], classes = shapeOf(loss.getWeight())[0];
  int64_t height = std::max(2 * rows * shapeOf(loss.getHidden())[1] / classes, rows / kMostChunks);
  loss.setChunkRows(std::min(loss.getChunkRows(), llvm::alignTo(height + 1, kRowMultiple)));
}

/// The marks after which nothing is alive but the value that they mark.
DenseSet<Operation *> findNarrowPlaces(Block &block, const RowWise &rowWise) {
  DenseSet<Operation *> places;
  DenseSet<Value> alive;
  for (Operation &op : llvm::reverse(block)) {
    if (isa<RelaxOp>(op) && alive.size() == 1 && alive.contains(op.getResult(0)))
      places.insert(&op);

    for (Value result : op.getResults())
      alive.erase(result);
    for (Value operand : op.getOperands())
      if (rowWise.depends.onBoth(operand) && rowWise.rowAxesOf(operand) > 0)
        alive.insert(operand);
  }
  return places;
}

//===--- Cutting ---===//

class Tiler {
public:
  Tiler(func::FuncOp model, const RowWise &rowWise, ArrayRef<int64_t> cuts)
      : block(model.front()), rowWise(rowWise), b(model.getLoc(), model.getContext()) {
    for (size_t index = 0; index + 1 < cuts.size(); ++index)
      tiles.emplace_back(*this, index, cuts[index], cuts[index + 1]);
  }

  void run() {
    DenseSet<Operation *> narrowPlaces = findNarrowPlaces(block, rowWise);
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      b.setInsertionPoint(op);
      bool isTiled = op->getNumResults() > 0 && rowWise.depends.onBatch(op->getResult(0)) &&
                     (rowWise.holdsFor(op) || rowWise.combinesRows(op));

      auto mustEndChain = [&](Value operand) {
        Operation *producer = operand.getDefiningOp();
        return chain.contains(producer) && (!isTiled || rowWise.combinesRows(producer));
      };
      if (llvm::any_of(op->getOperands(), mustEndChain))
        runChain();

      if (isTiled)
        chain.insert(op);
      else
        joinOperands(op);
      if (narrowPlaces.contains(op))
        runChain();
    }
    eraseDeadOps(block);
  }

private:
  class Tile final : public RowWise::Part {
  public:
    Tile(Tiler &tiler, size_t index, int64_t start, int64_t end)
        : Part(tiler.rowWise, tiler.b, end - start), start(start), tiler(tiler), index(index) {}

    const int64_t start;

  private:
    Value cut(Value whole) override { return tiler.tilesOf(whole)[index]; }

    Value keysFor(Value keys, int64_t width) override {
      int64_t ofKey = rowWise.rows / rowWise.keyRows;
      Value own = b.slice(keys, 0, start / ofKey, llvm::divideCeil(height, ofKey));
      return height >= ofKey ? own : advanceKeys(b, own, start % ofKey * width);
    }

    Tiler &tiler;
    size_t index;
  };

  ArrayRef<Value> tilesOf(Value whole) {
    SmallVector<Value> &parts = cutValues[whole];
    if (!parts.empty())
      return parts;

    Value rows = b.reshape(whole, rowWise.partShape(whole, rowWise.rows));
    if (isa<FloatType>(elementTypeOf(whole))) {
      auto types = llvm::map_to_vector(
          tiles, [&](const Tile &tile) -> Type { return withLength(rows, 0, tile.height); });
      llvm::append_range(parts, SplitOp::create(b, types, rows).getTiles());
    } else {
      for (const Tile &tile : tiles)
        parts.push_back(b.slice(rows, 0, tile.start, tile.height));
    }
    return parts;
  }

  void runChain() {
    DenseMap<Operation *, SmallVector<Value>> subtotals;
    for (Tile &tile : tiles) {
      for (Operation *op : chain) {
        if (!rowWise.combinesRows(op)) {
          tile.run(op);
          continue;
        }
        Value rows = tile.of(op->getOperand(0));
        subtotals[op].push_back(b.reduce(cast<ReduceOp>(op).getKind(), rows, 0));
      }
    }

    for (Operation *op : chain.takeVector()) {
      if (rowWise.combinesRows(op))
        op->getResult(0).replaceAllUsesWith(
            b.reduce(cast<ReduceOp>(op).getKind(), b.concat(subtotals[op], 0), 0));
      else
        tiled.insert_range(op->getResults());
    }
  }

  /// What does not depend on the weights is still there whole.
  void joinOperands(Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      Value value = use.get();
      if (!tiled.contains(value) || !rowWise.depends.onBoth(value))
        continue;

      Value &whole = joined[value];
      if (!whole) {
        auto parts = llvm::map_to_vector(tiles, [&](Tile &tile) { return tile.of(value); });
        whole = b.reshape(b.joinTiles(parts), shapeOf(value));
      }
      use.set(whole);
    }
  }

  Block &block;
  const RowWise &rowWise;
  TensorBuilder b;
  std::deque<Tile> tiles;

  /// The ops that have yet to be written out, and the results of those that have been.
  SetVector<Operation *> chain;
  DenseSet<Value> tiled;
  DenseMap<Value, SmallVector<Value>> cutValues;
  DenseMap<Value, Value> joined;
};

struct TileRows : ConfiguredPass<zerocc::impl::GraphTileRowsBase<TileRows>> {
  explicit TileRows(const StepOptions &options = {})
      : ConfiguredPass(options, {"tiles", "reproducible"}) {}

  void runOnOperation() override {
    func::FuncOp model = requireFunction(getOperation(), kModelFunction, "a model must define it");
    if (!model)
      return signalPassFailure();

    Proportions proportions = measure(model);
    int64_t tiles = options.tiles > 0 ? std::min(options.tiles, proportions.rows)
                                      : chooseTiles(proportions, options.reproducible);
    if (tiles < 2)
      return markAllAnalysesPreserved();

    assignSalts(model);
    RowWise rowWise(model, proportions.rows);
    SmallVector<int64_t> cuts = chooseCuts(rowWise, tiles);
    Tiler(model, rowWise, cuts).run();

    kTilesAttr.set(model, std::ssize(cuts) - 1);
    llvm::for_each(model.getOps<LinearCrossEntropyOp>(), shortenChunks);
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createGraphTileRows(const StepOptions &options) {
  return std::make_unique<TileRows>(options);
}
