// Runs attention on cuDNN, in slices whose workspace fits.

#include "kernels/cuda/FusedAttention.h"

#include "kernels/CudaLimits.h"
#include "kernels/Float16.h"

#include <algorithm>
#include <vector>

namespace zerocc::kernels::cuda {
namespace {

using namespace cudnn;

/// The largest divisor of `whole` that is at most `most`, or 1.
int64_t divisorUpTo(int64_t whole, int64_t most) {
  int64_t divisor = std::max<int64_t>(most, 1);
  while (whole % divisor != 0)
    --divisor;
  return divisor;
}

/// A smaller slice that should fit, since the workspace is about proportional to rows and heads.
AttentionSlice shrink(const AttentionArguments &args, AttentionSlice slice, int64_t neededBytes,
                      int64_t givenBytes) {
  int64_t kvHeads = slice.rows * slice.kvHeads * givenBytes / neededBytes;
  if (kvHeads >= args.kvHeads)
    return {divisorUpTo(args.batch, kvHeads / args.kvHeads), args.kvHeads};
  return {1, divisorUpTo(args.kvHeads, kvHeads)};
}

/// The operands of each call. `all` describes the problem in one piece.
std::vector<Operands> slicesOf(const Problem &all, const Operands &whole, AttentionSlice slice) {
  int64_t parts = all.keys.dims[1] / slice.kvHeads;
  std::vector<Operands> slices;
  for (int64_t row = 0; row < all.keys.dims[0]; row += slice.rows) {
    for (int64_t part = 0; part < parts; ++part) {
      Operands &operands = slices.emplace_back();
      for (int operand = 0; operand < OperandCount && whole[operand]; ++operand) {
        const auto &[dims, strides] = all.layoutOf(static_cast<Operand>(operand));
        operands[operand] =
            elementAt(whole[operand], operand == Statistics ? FloatType::F32 : all.type,
                      row * strides[0] + part * dims[1] / parts * strides[1]);
      }
    }
  }
  return slices;
}

bool isAligned(const Operands &operands) {
  return std::ranges::all_of(operands, [](const void *address) {
    return reinterpret_cast<uintptr_t>(address) % kAlignment == 0;
  });
}

} // namespace

Problem describeAttention(const AttentionArguments &args, Pass pass, AttentionSlice slice) {
  int64_t size = args.headSize, length = args.queryLength;
  int64_t heads = slice.kvHeads * (args.heads / args.kvHeads);
  auto layout = [&](int64_t sliceHeads, int64_t allHeads, int64_t positions) {
    return Layout{{slice.rows, sliceHeads, positions, size},
                  {positions * allHeads * size, size, allHeads * size, 1}};
  };
  return {.pass = pass,
          .queries = layout(heads, args.heads, length),
          .keys = layout(slice.kvHeads, args.kvHeads, args.keyLength),
          .statistics = {{slice.rows, heads, length, 1}, {heads * length, length, 1, 1}},
          .type = args.type,
          .scale = args.scale,
          .causal = args.causal,
          .window = static_cast<int32_t>(args.window < length ? args.window : 0)};
}

FusedAttention::Prepared FusedAttention::prepare(const AttentionArguments &args,
                                                 Scratch workspace) {
  return prepare(args, Pass::Forward, {args.q, args.k, args.v, args.out, args.logSumExp},
                 workspace);
}

FusedAttention::Prepared FusedAttention::prepare(const AttentionGradArguments &args,
                                                 Scratch workspace) {
  const AttentionArguments &forward = args.forward;
  return prepare(forward, deterministic ? Pass::DeterministicBackward : Pass::Backward,
                 {forward.q, forward.k, forward.v, forward.out, forward.logSumExp, args.dOut,
                  args.dq, args.dk, args.dv},
                 workspace);
}

FusedAttention::Prepared FusedAttention::prepare(const AttentionArguments &args, Pass pass,
                                                 const Operands &operands, Scratch workspace) {
  if (const char *reason = whyNotFused(args, args.segments != nullptr))
    return {.refusal = reason};
  if (!args.logSumExp)
    return {.refusal = "it keeps no statistics"};

  AttentionSlice slice{args.batch, args.kvHeads};
  Problem all = describeAttention(args, pass, slice);
  const Graph *graph = &graphFor(all);
  while (graph->workspaceBytes > workspace.bytes) {
    if (slice.rows * slice.kvHeads == 1)
      return {.refusal =
                  fmt::format("cuDNN needs {} MiB of workspace for one key head, and has {}; "
                              "lower --cutoff_len",
                              graph->workspaceBytes >> 20, workspace.bytes >> 20)};
    slice = shrink(args, slice, graph->workspaceBytes, workspace.bytes);
    graph = &graphFor(describeAttention(args, pass, slice));
  }
  if (!graph->refusal.empty())
    return {.refusal = "cuDNN refuses it: " + graph->refusal};

  std::vector<Operands> slices = slicesOf(all, operands, slice);
  if (!std::ranges::all_of(slices, isAligned))
    return {.refusal = fmt::format("cuDNN needs operands aligned to {} bytes", kAlignment)};
  return {.task = [graph, slices = std::move(slices), workspace] {
    for (const Operands &slice : slices)
      graph->issue(slice, workspace.address);
  }};
}

const Graph &FusedAttention::graphFor(const Problem &problem) {
  if (!handle)
    handle = cudnn::open(stream);
  auto known = graphs.find(problem);
  if (known == graphs.end())
    known = graphs.emplace(problem, build(handle, problem)).first;
  return known->second;
}

} // namespace zerocc::kernels::cuda
