// Lowers the `zero` ops to commands on buffers.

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

/// An owned tensor, or one matrix of an owned batch.
struct OwnedPart {
  /// The index of the tensor among the op's, and the part's bytes within it.
  int64_t tensor, begin, bytes;
  int64_t owner;
};

SmallVector<OwnedPart> partsOf(ValueRange tensors) {
  SmallVector<OwnedPart> parts;
  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    auto type = cast<zero::OwnedType>(tensor.getType());
    int64_t bytes = bytesOf(type.getPartType());
    for (int64_t part = 0; part < type.getParts(); ++part)
      parts.push_back({static_cast<int64_t>(index), part * bytes, bytes, type.getOwner()});
  }
  return parts;
}

/// The bytes that an owned part shares with one shard of its bucket. There are none unless `bytes`
/// is positive.
struct Intersection {
  int64_t offsetInShard, offsetInTensor, bytes;
};

/// `owned` lies at element `offset` of the bucket that `flat` is a shard of.
Intersection intersect(Value flat, int64_t shard, OwnedPart owned, int64_t offset) {
  int64_t elementBytes = flatTypeOf(flat).getElementType().getIntOrFloatBitWidth() / 8;
  int64_t shardBytes = flatTypeOf(flat).getLocalElements() * elementBytes;
  int64_t shardBegin = shard * shardBytes, partBegin = offset * elementBytes;

  int64_t begin = std::max(shardBegin, partBegin);
  int64_t end = std::min(shardBegin + shardBytes, partBegin + owned.bytes);
  return {.offsetInShard = begin - shardBegin,
          .offsetInTensor = owned.begin + begin - partBegin,
          .bytes = end - begin};
}

int64_t ownerOf(Value owned) { return cast<zero::OwnedType>(owned.getType()).getOwner(); }

/// The options that tell a call which shard a rank has.
SmallVector<NamedAttribute> shardOptions(Builder &b, Value shard) {
  RankGroup shards = flatTypeOf(shard).group(Layout::Sharded);
  return {b.getNamedAttr("group_stride", b.getI64IntegerAttr(shards.stride)),
          b.getNamedAttr("group_size", b.getI64IntegerAttr(shards.size))};
}

} // namespace

void EntryLowering::lowerCollective(zero::Collective op) {
  RankGroup group = op.getGroup(mesh);
  CollectiveOp::create(b, op.getKind(), storage.of(op->getOperand(0)),
                       storage.output(op->getResult(0)), /*addend=*/Value(), op.getBucketAttr(),
                       group.stride, group.size);
}

void EntryLowering::lowerUpdate(zero::UpdateOp update) {
  // The state is updated in place.
  SmallVector<Value> state = inputs(update.getState());
  for (auto [buffer, result] : llvm::zip_first(state, update.getResults()))
    storage.bind(result, buffer);

  Value master, copy;
  if (update.getAlgorithm() != zero::Algorithm::MuonMomentum)
    master = state.front();
  if (update.getNumResults() > state.size())
    copy = storage.output(update.getResults().back());

  auto table = [&](ArrayRef<int64_t> ranges) {
    return ranges.empty() ? Value() : storage.get(globals.constant(b.getI64TensorAttr(ranges)));
  };
  Value undecayed = table(update.getUndecayed()), boosted = table(update.getBoosted());

  // The host cannot read the device's records, so it gets copies.
  bool onHost = update.getGradient().getType().getPlace() == zero::Place::Host;
  auto whereItRuns = [&](Value buffer) { return onHost && buffer ? copyToHost(buffer) : buffer; };
  Value hyperparameters = whereItRuns(record(kHyperparameters));
  Value decision = whereItRuns(storage.of(update.getDecision()));
  undecayed = whereItRuns(undecayed);
  boosted = whereItRuns(boosted);

  RankGroup shards = update.getGradient().getType().group(Layout::Sharded);
  ValueRange moments = ValueRange(state).drop_front(master ? 1 : 0);
  Operation *command = UpdateOp::create(b, update.getAlgorithm(), storage.of(update.getGradient()),
                                        hyperparameters, decision, master, moments, copy, undecayed,
                                        boosted, shards.stride, shards.size);
  if (onHost)
    kHostAttr.set(command);
}

void EntryLowering::addToNorm(Value gradient) {
  Value buffer = storage.of(gradient);
  if (flatTypeOf(gradient).getPlace() == zero::Place::Host) {
    Value onDevice = storage.allocate(cast<MemRefType>(buffer.getType()), Contents::Gradients);
    CopyOp::create(b, std::exchange(buffer, onDevice), onDevice);
  }

  RankGroup replicas = flatTypeOf(gradient).group(Layout::Replicated);
  PartialNormOp::create(b, buffer, statistics, replicas.stride, replicas.size);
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

/// The first block of each scaled tensor.
Value EntryLowering::startsOfTensors(StringRef bucket) {
  SmallVector<int32_t> starts;
  for (zero::ScaledTensor tensor : globals.lookupBucket(bucket).getScaledTensors())
    starts.push_back(static_cast<int32_t>(tensor.begin / kernels::kBlockElements));
  return storage.get(globals.constant(b.getI32TensorAttr(starts)));
}

void EntryLowering::lowerMaxima(zero::MaximaOp op) {
  Value starts = startsOfTensors(op.getBucket());
  Value own = storage.view(storage.output(op), op.getFirst() * sizeof(float),
                           MemRefType::get({elementsOf(starts)}, b.getF32Type()));

  sched::CallOp::create(b, "shard_maxima",
                        {{"values", storage.of(op.getWeights())}, {"starts", starts}},
                        {{"result", own}}, shardOptions(b, op.getWeights()), /*workspace=*/Value());
}

void EntryLowering::lowerCast(zero::CastOp op) {
  auto asRows = [&](Value buffer, int64_t rows) {
    return storage.view(buffer, 0,
                        MemRefType::get({rows, elementsOf(buffer) / rows}, b.getF32Type()));
  };
  Value starts = startsOfTensors(op.getBucket());
  Value maxima = asRows(storage.of(op.getMaxima()), worldSize);
  Value scales = asRows(storage.output(op.getScales()), elementsOf(starts));

  SmallVector<NamedAttribute> options = shardOptions(b, op.getWeights());
  options.push_back(b.getNamedAttr("first", op.getFirstAttr()));
  sched::CallOp::create(
      b, "cast_shard",
      {{"values", storage.of(op.getWeights())}, {"starts", starts}, {"maxima", maxima}},
      {{"result", storage.output(op.getResult())}, {"scales", scales}}, options,
      /*workspace=*/Value());
}

void EntryLowering::exchange(ArrayRef<Value> sources, ArrayRef<Value> destinations,
                             ArrayRef<ExchangeOp::Transfer> transfers, ArrayAttr parameters) {
  SmallVector<int64_t> rows;
  for (const ExchangeOp::Transfer &transfer : transfers) {
    if (worldSize > 1) {
      rows.append({transfer.sender, transfer.source, transfer.sourceOffset, transfer.receiver,
                   transfer.destination, transfer.destinationOffset, transfer.bytes});
      continue;
    }

    // One rank has no peer to exchange with.
    Value source = storage.bytes(sources[transfer.source], transfer.sourceOffset, transfer.bytes);
    CopyOp::create(b, source,
                   storage.bytes(destinations[transfer.destination], transfer.destinationOffset,
                                 transfer.bytes));
  }

  if (!rows.empty())
    ExchangeOp::create(b, sources, destinations, b.getDenseI64ArrayAttr(rows), parameters);
}

/// No rank owns two of the tensors, so one buffer, as large as the largest, serves them all.
void EntryLowering::lowerToOwners(zero::ToOwnersOp op) {
  auto types = llvm::map_to_vector(op.getResultTypes(), bufferTypeOf);
  Value buffer = storage.allocate(
      *llvm::max_element(types, [](MemRefType x, MemRefType y) { return bytesOf(x) < bytesOf(y); }),
      Contents::Gradients);

  for (auto [owned, type] : llvm::zip_equal(op.getTensors(), types))
    storage.bind(owned, storage.view(buffer, 0, type));

  SmallVector<ExchangeOp::Transfer> transfers;
  for (auto [i, source, offset, owned] :
       llvm::enumerate(op.getSources(), op.getOffsets(), partsOf(op.getTensors()))) {
    RankGroup shards = flatTypeOf(source).group(Layout::Sharded);
    for (int64_t shard = 0; shard < shards.size; ++shard) {
      Intersection part = intersect(source, shard, owned, offset);
      if (part.bytes > 0)
        transfers.push_back({.sender = shards.member(owned.owner, shard),
                             .source = static_cast<int64_t>(i),
                             .sourceOffset = part.offsetInShard,
                             .receiver = owned.owner,
                             .destination = 0,
                             .destinationOffset = part.offsetInTensor,
                             .bytes = part.bytes});
    }
  }
  exchange(inputs(op.getSources()), buffer, transfers, op.getParameters());
}

void EntryLowering::lowerFromOwners(zero::FromOwnersOp op) {
  SmallVector<ExchangeOp::Transfer> transfers;
  for (auto [owned, target, offset] :
       llvm::zip_equal(partsOf(op.getTensors()), op.getTargets(), op.getOffsets())) {
    Value destination = op.getDestinations()[target];
    RankGroup shards = flatTypeOf(destination).group(Layout::Sharded);

    // Every replica of a shard gets its part, among the ranks with the owner's experts.
    RankGroup distinct = flatTypeOf(destination).group(Layout::Distinct);
    for (int64_t rank = 0; rank < worldSize; ++rank) {
      Intersection part = intersect(destination, shards.indexOf(rank), owned, offset);
      if (part.bytes > 0 && distinct.indexOf(rank) == distinct.indexOf(owned.owner))
        transfers.push_back({.sender = owned.owner,
                             .source = owned.tensor,
                             .sourceOffset = part.offsetInTensor,
                             .receiver = rank,
                             .destination = target,
                             .destinationOffset = part.offsetInShard,
                             .bytes = part.bytes});
    }
  }

  exchange(inputs(op.getTensors()), inputs(op.getDestinations()), transfers, op.getParameters());
  for (auto [destination, result] : llvm::zip_equal(op.getDestinations(), op.getResults()))
    storage.bind(result, storage.of(destination));
}

LogicalResult EntryLowering::lowerOnOwner(zero::OnOwnerOp op) {
  Value buffer = storage.of(op.getOperand());

  Operation *lastBeforeBody = &b.getInsertionBlock()->back();
  storage.bind(op.getBody()->getArgument(0), buffer);
  if (failed(lower(*op.getBody())))
    return failure();

  // The result takes the place of the operand.
  storage.copyUnlessInPlace(storage.of(op.getBody()->getTerminator()->getOperand(0)), buffer);
  storage.bind(op, buffer);

  // Every rank has the same schedule, so each command names the rank that runs it.
  for (Operation *added = lastBeforeBody->getNextNode(); added; added = added->getNextNode())
    if (isCommand(added))
      kRankAttr.set(added, ownerOf(op));
  return success();
}

LogicalResult EntryLowering::lowerZeroOp(Operation *op) {
  auto bufferOf = [&](Value value) { return storage.of(value); };
  bool lowered = true;

  TypeSwitch<Operation *>(op)
      .Case([&](zero::LoadOp load) {
        storage.bind(load, storage.get(globals.lookup(load.getState())));
      })
      .Case([&](zero::StoreOp store) {
        storage.copyUnlessInPlace(bufferOf(store.getValue()),
                                  storage.get(globals.lookup(store.getState())));
      })
      .Case([&](zero::ViewOp view) {
        int64_t offset =
            zero::bytesFor(view.getSource().getType().getElementType(), view.getOffset());
        storage.bind(
            view, storage.view(bufferOf(view.getSource()), offset, bufferTypeOf(view.getType())));
      })
      .Case([&](zero::Collective collective) { lowerCollective(collective); })
      .Case([&](zero::ShardOp shard) {
        RankGroup ranks = shard.getSource().getType().groupChangedIn(shard.getType());
        CopyOp::create(b, bufferOf(shard.getSource()), storage.output(shard), /*advances=*/false,
                       ranks.stride, ranks.size);
      })
      .Case([&](zero::MoveOp move) {
        Operation *copy = CopyOp::create(b, bufferOf(move.getSource()), storage.output(move));
        // Only the host can reach the disk.
        if (move.getSource().getType().getPlace() == zero::Place::Disk ||
            move.getType().getPlace() == zero::Place::Disk)
          kHostAttr.set(copy);
      })
      .Case<zero::EvictOp, zero::RestoreOp>([&](Operation *) {
        CopyOp::create(b, bufferOf(op->getOperand(0)), storage.output(op->getResult(0)));
      })
      .Case([&](zero::QuantizeOp quantize) { lowerQuantize(quantize); })
      .Case([&](zero::MaximaOp maxima) { lowerMaxima(maxima); })
      .Case([&](zero::CastOp cast) { lowerCast(cast); })
      .Case([&](zero::SumOp sum) {
        SumOp::create(b, bufferOf(sum.getTerm()), storage.output(sum), bufferOf(sum.getTotal()));
      })
      .Case([&](zero::StatisticsOp statisticsOp) {
        lowered = statistics && statistics.getType() == bufferTypeOf(statisticsOp.getType());
        if (!lowered)
          return;

        for (Value gradient : statisticsOp.getGradients())
          addToNorm(gradient);
        storage.bind(statisticsOp, statistics);
      })
      .Case([&](zero::DecideOp decide) {
        storage.bind(decide, record(kDecision));
        DecideOp::create(b, bufferOf(decide.getStatistics()), record(kHyperparameters),
                         expectedCount(), bufferOf(decide),
                         decide.getReportOnly() ? Value() : record(kStepState));
        keepScores(bufferOf(decide.getStatistics()));
      })
      .Case([&](zero::UpdateOp update) { lowerUpdate(update); })
      .Case([&](zero::ToOwnersOp exchange) { lowerToOwners(exchange); })
      .Case([&](zero::FromOwnersOp exchange) { lowerFromOwners(exchange); })
      .Case([&](zero::OnOwnerOp onOwner) { lowered = succeeded(lowerOnOwner(onOwner)); })
      .Case([&](zero::SaveOp save) {
        // Every rank has the whole weights here, and the first one writes them.
        Operation *command = SaveOp::create(b, save.getBucket(), bufferOf(save.getWeights()));
        kRankAttr.set(command, 0);
        kHostAttr.set(command);
      })
      .Default([&](Operation *) { lowered = false; });
  return success(lowered);
}
