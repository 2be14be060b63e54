// Divides attention into tasks. Every division adds the same tiles in the same order, so they all
// give the same bits.

#include "kernels/cpu/Attention.h"

#include "kernels/Error.h"
#include "kernels/cpu/Kernels.h"
#include "kernels/cpu/VectorKernels.h"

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

/// Task `index` of those that take one tile of queries. Late queries see most keys, so go first.
AttentionTask oneQueryTile(const AttentionArguments &args, int64_t index) {
  AttentionTask task = wholeHead(args, index / queryTiles(args));
  task.endTile -= index % queryTiles(args);
  task.firstTile = task.endTile - 1;
  task.keyGradients = false;
  return task;
}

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
  workspace.pool().parallelFor(
      args.batch * args.kvHeads * queryTiles(args), [&](int64_t index, int thread) {
        kernels.forward(args, oneQueryTile(args, index), workspace.scratch(thread));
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
  int64_t keyTasks = heads * divideUp(forward.keyLength, kKeysPerTask);
  pool.parallelFor(keyTasks + heads * queryTiles(forward), [&](int64_t index, int thread) {
    if (index >= keyTasks)
      return runTask(oneQueryTile(forward, index - keyTasks), thread);
    AttentionTask task = wholeHead(forward, index % heads);
    task.firstKey = index / heads * kKeysPerTask;
    task.endKey = std::min(task.endKey, task.firstKey + kKeysPerTask);
    task.queryGradients = false;
    runTask(task, thread);
  });
}

void run(Workspace &workspace, const AttentionArguments &args) {
  run(workspace, attentionKernelsFor(workspace.isa(), args.type), args);
}

void run(Workspace &workspace, const AttentionGradArguments &args) {
  run(workspace, attentionKernelsFor(workspace.isa(), args.forward.type), args);
}

} // namespace zerocc::kernels::cpu
