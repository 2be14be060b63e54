#include "test/gpu/Mirror.h"

namespace zerocc::kernels::test {
namespace {

constexpr int64_t kWord = 4, kLongWord = 8;

int64_t bytesOf(int64_t elements, StoredType type) { return type.bytesFor(elements); }

int64_t queryBytes(const AttentionArguments &args) {
  return bytesOf(args.batch * args.queryLength * args.heads * args.headSize, args.type);
}

int64_t keyBytes(const AttentionArguments &args) {
  return bytesOf(args.batch * args.keyLength * args.kvHeads * args.headSize, args.type);
}

int64_t logSumExpBytes(const AttentionArguments &args) {
  return args.batch * args.heads * args.queryLength * kWord;
}

void transfer(void *destination, const void *source, int64_t bytes) {
  cuda::check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, nullptr),
              "copy an operand");
}

} // namespace

void *Mirror::copyOf(const void *host, int64_t bytes, bool isWritten) {
  for (Copy &copy : copies) {
    if (copy.host == host && copy.bytes == bytes) { // the kernel works in place
      copy.isWritten |= isWritten;
      return copy.device;
    }
  }
  size_t misalignment = reinterpret_cast<uintptr_t>(host) % 16;
  cuda::DeviceMemory memory = cuda::allocateOnDevice(misalignment + std::max<int64_t>(bytes, 1));
  void *device = static_cast<std::byte *>(memory.get()) + misalignment;
  copies.push_back({const_cast<void *>(host), device, bytes, isWritten, std::move(memory)});
  return device;
}

void Mirror::run(const cuda::Task &task) const {
  for (const Copy &copy : copies)
    transfer(copy.device, copy.host, copy.bytes);
  task();
  cuda::check(cudaStreamSynchronize(nullptr), "run a kernel");
  for (const Copy &copy : copies)
    if (copy.isWritten)
      transfer(copy.host, copy.device, copy.bytes);
  cuda::check(cudaStreamSynchronize(nullptr), "copy a result");
}

void Mirror::redirect(Call &call) {
  for (Operand &operand : call.operands)
    redirect(operand.address, operand.bytes());
}

void Mirror::redirect(MatmulArguments &args) {
  redirect(args.a, bytesOf(args.batch * args.m * args.k, args.inputType));
  redirect(args.b, bytesOf(args.batch * args.k * args.n, args.inputType));
  redirect(args.addend, bytesOf(args.batch * args.m * args.n, args.outputType));
  redirect(args.bias, bytesOf(args.n, args.outputType));
  redirect(args.out, bytesOf(args.batch * args.m * args.n, args.outputType));
}

void Mirror::redirect(GroupedMatmulArguments &args) {
  int64_t stack = args.groups * args.k * args.n, rows = args.rows * args.n;
  int64_t resultBytes = bytesOf(args.transposeLhs ? stack : rows, args.outputType);

  redirect(args.lhs, bytesOf(args.rows * args.k, args.inputType));
  redirect(args.rhs, bytesOf(args.transposeLhs ? rows : stack, args.inputType));
  redirect(args.sizes, args.groups * kWord);
  redirect(args.addend, resultBytes);
  redirect(args.result, resultBytes);
  redirect(args.workspace.address, args.workspace.bytes);
}

void Mirror::redirect(AttentionArguments &args) {
  redirect(args.q, queryBytes(args));
  redirect(args.k, keyBytes(args));
  redirect(args.v, keyBytes(args));
  redirect(args.segments, args.batch * args.queryLength * kWord);
  redirect(args.rowKeys, args.batch * 2 * kWord);
  redirect(args.out, queryBytes(args));
  redirect(args.logSumExp, logSumExpBytes(args));
}

void Mirror::redirect(AttentionGradArguments &args) {
  redirect(args.forward);
  redirect(args.dOut, queryBytes(args.forward));
  redirect(args.dq, queryBytes(args.forward));
  redirect(args.dk, keyBytes(args.forward));
  redirect(args.dv, keyBytes(args.forward));
  redirect(args.delta, logSumExpBytes(args.forward));
}

void Mirror::redirect(ScatterAddArguments &args) {
  redirect(args.destination, args.rows * args.width * kWord);
  redirect(args.indices, args.count * kWord);
  redirect(args.updates, bytesOf(args.count * args.width, args.updateType));
}

void Mirror::redirect(LookupGradArguments &args) {
  redirect(args.indices, args.count * kWord);
  redirect(args.updates, bytesOf(args.count * args.width, args.updateType));
  redirect(args.addend, args.rows * args.width * kWord);
  redirect(args.result, bytesOf(args.rows * args.width, args.resultType));
  redirect(args.sums, args.count * args.width * kWord);
  redirect(args.slotOfUpdate, args.count * kWord);
  redirect(args.slotOfRow, args.rows * kWord);
}

void Mirror::redirect(CompactArguments &args) {
  redirect(args.input, args.count * kWord);
  for (int32_t **result : {&args.kept, &args.sources, &args.places})
    redirect(*result, args.count * kWord);
}

void Mirror::redirect(TopKArguments &args) {
  redirect(args.input, args.rows * args.n * kWord);
  redirect(args.values, args.rows * args.k * kWord);
  redirect(args.indices, args.rows * args.k * kWord);
}

void Mirror::redirect(GroupByArguments &args) {
  redirect(args.keys, args.count * kWord);
  redirect(args.sizes, args.groups * kWord);
  redirect(args.sources, args.rows * kWord);
  redirect(args.places, args.count * kWord);
  redirect(args.starts, args.groups * kWord);
  redirect(args.counters, args.groups * args.runs * kWord);
}

void Mirror::redirect(DecodeArguments &args) {
  redirect(args.blocks, bytesOf(args.elements, fourBitType(args.codebook, args.groups != nullptr)));
  redirect(args.groups, ((args.elements - 1) / args.groupElements + 1) * sizeof(ScaleGroup));
  redirect(args.result, bytesOf(args.elements, args.type));
}

void Mirror::redirect(CastFp8Arguments &args) {
  redirect(args.input, bytesOf(args.rows * args.columns, args.inputType));
  redirect(args.largest, kWord);
  redirect(args.scale, kWord);
  redirect(args.result, args.rows * args.columns);
  redirect(args.transposed, paddedForFp8(args.rows) * args.columns);
}

void Mirror::redirect(TransposeFp8Arguments &args) {
  redirect(args.input, args.rows * args.columns);
  redirect(args.result, args.rows * args.columns);
}

void Mirror::redirect(BucketShard &shard) {
  redirect(shard.values, bytesOf(shard.blocks * kBlockElements, shard.type));
  redirect(shard.starts, shard.tensors * kWord);
}

void Mirror::redirect(ShardMaximaArguments &args) {
  redirect(args.shard);
  redirect(args.result, args.shard.tensors * kWord);
}

void Mirror::redirect(CastShardArguments &args) {
  redirect(args.shard);
  redirect(args.maxima, args.ranks * args.columns * kWord);
  redirect(args.result, args.shard.blocks * kBlockElements);
  redirect(args.scales, args.shard.tensors * CastShardArguments::kScaleStride * kWord);
}

void Mirror::redirect(SumArguments &args) {
  redirect(args.pieces, args.pieceCount * bytesOf(args.elements, args.pieceType));
  redirect(args.addend, bytesOf(args.elements, args.addendType));
  redirect(args.out, bytesOf(args.elements, args.outType));
  redirect(args.feedback.error, bytesOf(args.elements, kQ8));
  redirect(args.feedback.state, sizeof(StepState));
}

void Mirror::redirect(UpdateArguments &args) {
  redirect(args.gradient, bytesOf(args.elements, args.gradientType));
  redirect(args.master, args.elements * kWord);
  for (void **moment : {&args.firstMoment, &args.secondMoment})
    redirect(*moment, bytesOf(args.elements, args.quantizedMoments ? kSigned8 : FloatType::F32));
  redirect(args.copy, bytesOf(args.elements, args.copyType));
  redirect(args.undecayed, 2 * args.undecayedRanges * kLongWord);
  redirect(args.boosted, 2 * args.boostedRanges * kLongWord);
  redirect(args.hyperparameters, sizeof(Hyperparameters));
  redirect(args.decision, sizeof(StepDecision));
}

void Mirror::redirect(PartialNormArguments &args) {
  redirect(args.gradient, bytesOf(args.elements, args.type));
  redirect(args.statistics, (args.rank + 1) * kNormWords * kLongWord);
}

void Mirror::redirect(BeginStepArguments &args) {
  redirect(args.state, sizeof(StepState));
  redirect(args.expectedCount, kWord);
  redirect(args.seed, kWord);
  redirect(args.statistics, args.words * kLongWord);
}

void Mirror::redirect(RecordLossArguments &args) {
  redirect(args.sum, kWord);
  redirect(args.count, kWord);
  redirect(args.routing, (args.loads + 1) * sizeof(float));
  redirect(args.scores, args.scoredRows * sizeof(RowScores));
  int64_t accumulation = std::max(args.accumulation, args.microBatch + 1);
  redirect(args.statistics,
           statisticsWords(args.worldSize, accumulation, args.loads, args.scoredRows) * kLongWord);
}

void Mirror::redirect(DecideStepArguments &args) {
  redirect(args.statistics,
           statisticsWords(args.worldSize, args.accumulation, args.loads) * kLongWord);
  redirect(args.hyperparameters, sizeof(Hyperparameters));
  redirect(args.state, sizeof(StepState));
  redirect(args.expectedCount, kWord);
  redirect(args.decision, sizeof(StepDecision));
}

} // namespace zerocc::kernels::test
