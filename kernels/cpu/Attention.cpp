// Divides attention into tasks. Every division adds the same tiles in the same order, so they all
// give the same bits.

#include "kernels/cpu/Attention.h"

#include "kernels/Error.h"
#include "kernels/cpu/Kernels.h"
#include "kernels/cpu/VectorKernels.h"

#include <span>

namespace zerocc::kernels::cpu {
namespace {

/// The room that a thread has for the key and value gradients of a whole head.
constexpr int64_t kMaxKeyGradientBytes = int64_t{8} << 20;

/// The keys of one task, when queries and keys get their gradients from separate tasks.
constexpr int64_t kKeysPerTask = 4 * kTileSize;

int64_t queryTiles(const AttentionArguments &args) {
  return divideUp(queriesPerKeyHead(args), kTileSize);
}

/// All the work of key head `head`, counted across the batch.
AttentionTask wholeHead(const AttentionArguments &args, int64_t head) {
  return {
      head / args.kvHeads, head % args.kvHeads, 0, queryTiles(args), 0, args.keyLength, true, true};
}

struct Positions {
  int64_t begin, end;
};

/// Keeps a task from looking at all of a row, which would be quadratic in its length however short
/// the documents or the window are. It leaves out only tiles that the task would have skipped.
class Reach {
public:
  explicit Reach(const AttentionArguments &args) : args(args), isOrdered(args.segments != nullptr) {
    for (int64_t batch = 0; isOrdered && batch < args.batch; ++batch)
      isOrdered = std::ranges::is_sorted(segmentsOf(batch));
  }

  /// Task `index` of those that take one tile of queries. Late queries see most keys, so go first.
  AttentionTask oneQueryTile(int64_t index) const {
    AttentionTask task = wholeHead(args, index / queryTiles(args));
    task.endTile -= index % queryTiles(args);
    task.firstTile = task.endTile - 1;
    task.keyGradients = false;
    if (!isOrdered)
      return task;

    int64_t end = std::min(divideUp(task.endTile * kTileSize, group()), args.queryLength);
    Positions keys = documentsAround(task.batch, {task.firstTile * kTileSize / group(), end});
    task.firstKey = keys.begin / kTileSize * kTileSize;
    task.endKey = std::min(task.endKey, roundUp(keys.end, kTileSize));
    return task;
  }

  /// Task `index` of those that give a few keys their gradients.
  AttentionTask someKeys(int64_t index) const {
    int64_t heads = args.batch * args.kvHeads;
    AttentionTask task = wholeHead(args, index % heads);
    task.firstKey = index / heads * kKeysPerTask;
    task.endKey = std::min(task.endKey, task.firstKey + kKeysPerTask);
    task.queryGradients = false;

    Positions queries = isOrdered ? documentsAround(task.batch, {task.firstKey, task.endKey})
                                  : Positions{0, args.queryLength};
    if (args.causal)
      queries.begin = std::max(queries.begin, task.firstKey);
    if (args.window > 0)
      queries.end = std::min(queries.end, task.endKey + args.window);
    task.firstTile = queries.begin * group() / kTileSize;
    task.endTile = divideUp(queries.end * group(), kTileSize);
    return task;
  }

private:
  int64_t group() const { return args.heads / args.kvHeads; }

  std::span<const int32_t> segmentsOf(int64_t batch) const {
    return {args.segments + batch * args.keyLength, static_cast<size_t>(args.keyLength)};
  }

  Positions documentsAround(int64_t batch, Positions some) const {
    std::span<const int32_t> ids = segmentsOf(batch);
    return {std::ranges::lower_bound(ids, ids[some.begin]) - ids.begin(),
            std::ranges::upper_bound(ids, ids[some.end - 1]) - ids.begin()};
  }

  const AttentionArguments &args;
  bool isOrdered; // whether there are segments, and no row's ever decrease
};

/// One task a head needs five products a tile. Separate tasks for queries and keys need seven, but
/// keep more threads busy, and need no memory that grows with the length.
bool takesWholeHeads(const AttentionArguments &args, int threads) {
  int64_t heads = args.batch * args.kvHeads;
  int64_t bytes = 2 * args.keyLength * paddedHeadSize(args) * byteWidth(FloatType::F32);
  return bytes <= kMaxKeyGradientBytes && 5 * roundUp(heads, threads) <= 7 * heads;
}

size_t gradScratchBytes(const AttentionArguments &args, int threads) {
  return AttentionScratch(args, takesWholeHeads(args, threads) ? args.keyLength : kKeysPerTask)
      .bytes();
}

void checkShape(const AttentionArguments &args) {
  if (args.kvHeads <= 0 || args.heads % args.kvHeads != 0)
    fail("attention has {} heads, which is not a multiple of its {} key heads", args.heads,
         args.kvHeads);
  if (args.segments && args.queryLength != args.keyLength)
    fail("attention with segments needs as many keys as queries, but has {} and {}", args.keyLength,
         args.queryLength);
}

void checkPrepared(const Workspace &workspace, size_t bytes) {
  if (workspace.scratchBytesPerThread() < bytes)
    throw std::logic_error("attention was run before it was prepared");
}

} // namespace

const AttentionKernels &attentionKernelsFor(Isa isa, FloatType type) {
#ifdef __x86_64__
  if (type == FloatType::BF16 && isa == Isa::Avx512Bf16 && hasFastDotProduct())
    return avx512bf16::kAttention;
#endif
  return vectorKernelsFor(isa).attention;
}

void prepare(Workspace &workspace, const AttentionArguments &args) {
  checkShape(args);
  workspace.reserveScratch(AttentionScratch(args, 0).bytes());
}

void prepare(Workspace &workspace, const AttentionGradArguments &args) {
  checkShape(args.forward);
  workspace.reserveScratch(gradScratchBytes(args.forward, workspace.pool().size()));
}

void run(Workspace &workspace, const AttentionKernels &kernels, const AttentionArguments &args) {
  checkPrepared(workspace, AttentionScratch(args, 0).bytes());
  Reach reach(args);
  workspace.pool().parallelFor(
      args.batch * args.kvHeads * queryTiles(args), [&](int64_t index, int thread) {
        kernels.forward(args, reach.oneQueryTile(index), workspace.scratch(thread));
      });
}

void run(Workspace &workspace, const AttentionKernels &kernels,
         const AttentionGradArguments &args) {
  const AttentionArguments &forward = args.forward;
  ThreadPool &pool = workspace.pool();
  checkPrepared(workspace, gradScratchBytes(forward, pool.size()));
  auto runTask = [&](const AttentionTask &task, int thread) {
    kernels.backward(args, task, workspace.scratch(thread));
  };

  int64_t heads = forward.batch * forward.kvHeads;
  if (takesWholeHeads(forward, pool.size())) {
    pool.parallelFor(heads,
                     [&](int64_t head, int thread) { runTask(wholeHead(forward, head), thread); });
    return;
  }

  Reach reach(forward);
  int64_t keyTasks = heads * divideUp(forward.keyLength, kKeysPerTask);
  pool.parallelFor(keyTasks + heads * queryTiles(forward), [&](int64_t index, int thread) {
    runTask(index < keyTasks ? reach.someKeys(index) : reach.oneQueryTile(index - keyTasks),
            thread);
  });
}

void run(Workspace &workspace, const AttentionArguments &args) {
  run(workspace, attentionKernelsFor(workspace.isa(), args.type), args);
}

void run(Workspace &workspace, const AttentionGradArguments &args) {
  run(workspace, attentionKernelsFor(workspace.isa(), args.forward.type), args);
}

} // namespace zerocc::kernels::cpu
