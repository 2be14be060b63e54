// The commands of the `zero` ops.

#include "dialects/sched/Access.h"
#include "passes/sched/Lowering.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;
using zero::flatTypeOf;
using zero::Layout;
using zero::RankGroup;

namespace {

/// The bytes that an owned tensor shares with one shard of its bucket.
struct Overlap {
  Overlap(Value flat, int64_t offset, Value owned, int64_t shard) {
    int64_t width = flatTypeOf(flat).getElementType().getIntOrFloatBitWidth() / 8;
    int64_t shardBytes = flatTypeOf(flat).getLocalElements() * width;
    int64_t shardBegin = shard * shardBytes, tensorBegin = offset * width;
    int64_t begin = std::max(shardBegin, tensorBegin);
    inShard = begin - shardBegin;
    inTensor = begin - tensorBegin;
    bytes = std::min(shardBytes - inShard, bytesOf(bufferTypeOf(owned.getType())) - inTensor);
  }

  int64_t inShard, inTensor, bytes;
};

int64_t ownerOf(Value owned) { return cast<zero::OwnedType>(owned.getType()).getOwner(); }

} // namespace

void EntryLowering::lowerCollective(zero::Collective op) {
  RankGroup group = op.getGroup(mesh);
  CollectiveOp::create(b, op.getKind(), storage.of(op->getOperand(0)),
                       storage.output(op->getResult(0)),
                       op->getAttrOfType<FlatSymbolRefAttr>("bucket"), group.stride, group.size);
}

void EntryLowering::lowerUpdate(zero::UpdateOp update) {
  // The state is updated in place.
  SmallVector<Value> state = inputs(update.getState());
  for (auto [buffer, result] : llvm::zip_first(state, update.getResults()))
    storage.bind(result, buffer);

  Value master, copy, undecayed;
  if (update.getAlgorithm() != zero::Algorithm::MuonMomentum)
    master = state.front();
  if (update.getNumResults() > state.size())
    copy = storage.output(update.getResults().back());
  if (!update.getUndecayed().empty())
    undecayed = storage.get(globals.constant(b.getI64TensorAttr(update.getUndecayed())));

  // The host cannot read the device's records, so it gets copies.
  RankGroup shards = update.getGradient().getType().group(Layout::Sharded);
  bool onHost = update.getGradient().getType().getPlace() == zero::Place::Host;
  auto near = [&](Value buffer) { return onHost && buffer ? copyToHost(buffer) : buffer; };
  Value hyperparameters = near(record(kHyperparameters));
  Value decision = near(storage.of(update.getDecision()));

  Operation *command =
      UpdateOp::create(b, update.getAlgorithm(), storage.of(update.getGradient()), hyperparameters,
                       decision, master, ValueRange(state).drop_front(master ? 1 : 0), copy,
                       near(undecayed), shards.stride, shards.size);
  if (onHost)
    kHostAttr.set(command);
}

Value EntryLowering::copyToHost(Value buffer) {
  Value &copy = hostCopies[buffer];
  if (!copy) {
    copy = storage.allocate(cast<MemRefType>(buffer.getType()), Contents::Other, /*host=*/true);
    CopyOp::create(b, buffer, copy);
  }
  return copy;
}

void EntryLowering::lowerQuantize(zero::QuantizeOp op) {
  Value feedback, state;
  if (op.getFeedback()) {
    feedback = storage.get(globals.lookup(*op.getFeedback()));
    state = record(kStepState);
  }
  QuantizeOp::create(b, storage.of(op.getTerm()), storage.output(op), feedback, state, op.getRows(),
                     op.getColumns(), op.getBeta(), op.getPeriod(), op.getFirst());
}

void EntryLowering::exchange(ArrayRef<Value> sources, ArrayRef<Value> destinations,
                             ArrayRef<ExchangeOp::Transfer> transfers, ArrayAttr parameters) {
  SmallVector<int64_t> rows;
  for (const ExchangeOp::Transfer &t : transfers) {
    if (worldSize > 1) {
      rows.append({t.sender, t.source, t.sourceOffset, t.receiver, t.destination,
                   t.destinationOffset, t.bytes});
      continue;
    }

    // One rank has no peer to exchange with.
    Value source = storage.bytes(sources[t.source], t.sourceOffset, t.bytes);
    CopyOp::create(b, source,
                   storage.bytes(destinations[t.destination], t.destinationOffset, t.bytes));
  }
  if (!rows.empty())
    ExchangeOp::create(b, sources, destinations, b.getDenseI64ArrayAttr(rows), parameters);
}

/// The owners are distinct, so one buffer serves them all.
void EntryLowering::lowerToOwners(zero::ToOwnersOp op) {
  auto types = llvm::map_to_vector(op.getResultTypes(), bufferTypeOf);
  Value slot = storage.allocate(
      *llvm::max_element(types, [](MemRefType x, MemRefType y) { return bytesOf(x) < bytesOf(y); }),
      Contents::Gradients);

  SmallVector<ExchangeOp::Transfer> transfers;
  for (auto [i, source, offset, owned] :
       llvm::enumerate(op.getSources(), op.getOffsets(), op.getTensors())) {
    RankGroup shards = flatTypeOf(source).group(Layout::Sharded);
    for (int64_t shard = 0; shard < shards.size; ++shard)
      if (Overlap part(source, offset, owned, shard); part.bytes > 0)
        transfers.push_back({shards.member(ownerOf(owned), shard), static_cast<int64_t>(i),
                             part.inShard, ownerOf(owned), 0, part.inTensor, part.bytes});
    storage.bind(owned, storage.view(slot, 0, types[i]));
  }
  exchange(inputs(op.getSources()), slot, transfers, op.getParameters());
}

void EntryLowering::lowerFromOwners(zero::FromOwnersOp op) {
  SmallVector<ExchangeOp::Transfer> transfers;
  for (auto [i, owned, target, offset] :
       llvm::enumerate(op.getTensors(), op.getTargets(), op.getOffsets())) {
    Value destination = op.getDestinations()[target];
    RankGroup shards = flatTypeOf(destination).group(Layout::Sharded);
    for (int64_t rank = 0; rank < worldSize; ++rank)
      if (Overlap part(destination, offset, owned, shards.indexOf(rank)); part.bytes > 0)
        transfers.push_back({ownerOf(owned), static_cast<int64_t>(i), part.inTensor, rank, target,
                             part.inShard, part.bytes});
  }

  exchange(inputs(op.getTensors()), inputs(op.getDestinations()), transfers, op.getParameters());
  for (auto [destination, result] : llvm::zip_equal(op.getDestinations(), op.getResults()))
    storage.bind(result, storage.of(destination));
}

LogicalResult EntryLowering::lowerOnOwner(zero::OnOwnerOp op) {
  Value slot = storage.of(op.getOperand());
  Operation *before = &b.getInsertionBlock()->back();
  storage.bind(op.getBody()->getArgument(0), slot);
  if (failed(lower(*op.getBody())))
    return failure();
  storage.copyUnlessInPlace(storage.of(op.getBody()->getTerminator()->getOperand(0)), slot);
  storage.bind(op, slot);

  for (Operation *added = before->getNextNode(); added; added = added->getNextNode())
    if (isCommand(added))
      kRankAttr.set(added, ownerOf(op));
  return success();
}

LogicalResult EntryLowering::lowerZeroOp(Operation *op) {
  auto in = [&](Value value) { return storage.of(value); };
  bool lowered = true;
  TypeSwitch<Operation *>(op)
      .Case([&](zero::LoadOp load) {
        storage.bind(load, storage.get(globals.lookup(load.getState())));
      })
      .Case([&](zero::StoreOp store) {
        storage.copyUnlessInPlace(in(store.getValue()),
                                  storage.get(globals.lookup(store.getState())));
      })
      .Case([&](zero::ViewOp view) {
        int64_t offset = view.getOffset() * view.getType().getElementTypeBitWidth() / 8;
        storage.bind(view,
                     storage.view(in(view.getSource()), offset, bufferTypeOf(view.getType())));
      })
      .Case([&](zero::Collective collective) { lowerCollective(collective); })
      .Case([&](zero::ShardOp shard) {
        RankGroup parts = shard.getSource().getType().groupChangedIn(shard.getType());
        CopyOp::create(b, in(shard.getSource()), storage.output(shard), /*advances=*/false,
                       parts.stride, parts.size);
      })
      .Case([&](zero::MoveOp move) {
        Operation *copy = CopyOp::create(b, in(move.getSource()), storage.output(move));
        if (std::max(move.getSource().getType().getPlace(), move.getType().getPlace()) ==
            zero::Place::Disk)
          kHostAttr.set(copy);
      })
      .Case([&](zero::QuantizeOp quantize) { lowerQuantize(quantize); })
      .Case([&](zero::SumOp sum) {
        SumOp::create(b, in(sum.getTerm()), storage.output(sum), in(sum.getTotal()));
      })
      .Case([&](zero::StatisticsOp gathered) {
        lowered = statistics && statistics.getType() == bufferTypeOf(gathered.getType());
        if (!lowered)
          return;
        for (Value gradient : gathered.getGradients()) {
          RankGroup replicas = flatTypeOf(gradient).group(Layout::Replicated);
          PartialNormOp::create(b, in(gradient), statistics, replicas.stride, replicas.size);
        }
        storage.bind(gathered, statistics);
      })
      .Case([&](zero::DecideOp decide) {
        storage.bind(decide, record(kDecision));
        DecideOp::create(b, in(decide.getStatistics()), record(kHyperparameters), expectedCount(),
                         in(decide), decide.getReportOnly() ? Value() : record(kStepState));
      })
      .Case([&](zero::UpdateOp update) { lowerUpdate(update); })
      .Case([&](zero::ToOwnersOp exchange) { lowerToOwners(exchange); })
      .Case([&](zero::FromOwnersOp exchange) { lowerFromOwners(exchange); })
      .Case([&](zero::OnOwnerOp onOwner) { lowered = succeeded(lowerOnOwner(onOwner)); })
      .Case([&](zero::SaveOp save) {
        Operation *command = SaveOp::create(b, save.getBucket(), in(save.getWeights()));
        kRankAttr.set(command, 0);
        kHostAttr.set(command);
      })
      .Default([&](Operation *) { lowered = false; });
  return success(lowered);
}
