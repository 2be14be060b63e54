// Runs attention on cuDNN, in slices whose workspace fits.

#include "kernels/cuda/FusedAttention.h"

#include "kernels/Float16.h"
#include "kernels/cuda/HeadByHead.h"
#include "kernels/cuda/Lines.h"
#include "kernels/cuda/PackedAttention.h"
#include "kernels/cuda/Queue.h"

#include <algorithm>
#include <vector>

namespace zerocc::kernels::cuda {
namespace {

using namespace cudnn;

[[noreturn]] void refuse(const AttentionArguments &args, Pass pass, std::string_view reason) {
  fail("cuDNN refuses {} for {} {}rows of {} queries and {} keys, with {} heads of {} and {} key "
       "heads: {}; compile with --attention_kernel tiled",
       pass == Pass::Forward ? "attention" : "attention's gradient", args.batch,
       args.segments ? "packed " : "", args.queryLength, args.keyLength, args.heads, args.headSize,
       args.kvHeads, reason);
}

/// The largest divisor of `whole` that is at most `most`, or 1.
int64_t divisorUpTo(int64_t whole, int64_t most) {
  int64_t divisor = std::max<int64_t>(most, 1);
  while (whole % divisor != 0)
    --divisor;
  return divisor;
}

/// A smaller slice that should fit, since the workspace is about proportional to rows and heads.
/// For packed documents cuDNN sizes it by the tokens alone, so those keep all heads.
AttentionSlice shrink(const AttentionArguments &args, AttentionSlice slice, int64_t neededBytes,
                      int64_t givenBytes) {
  int64_t kvHeads = slice.rows * slice.kvHeads * givenBytes / neededBytes;
  if (kvHeads >= args.kvHeads || args.segments)
    return {divisorUpTo(args.batch, kvHeads / args.kvHeads), args.kvHeads};
  return {1, divisorUpTo(args.kvHeads, kvHeads)};
}

/// Moves each operand to a row's key head, and to the first query head that shares it.
AttentionGradArguments startingAt(AttentionGradArguments args, int64_t row, int64_t kvHead) {
  AttentionArguments &forward = args.forward;
  int64_t head = kvHead * (forward.heads / forward.kvHeads);
  int64_t query = (row * forward.queryLength * forward.heads + head) * forward.headSize;
  int64_t key = (row * forward.keyLength * forward.kvHeads + kvHead) * forward.headSize;

  auto advance = [&](int64_t elements, auto *&...tensors) {
    ((tensors = tensors ? elementAt(tensors, forward.type, elements) : nullptr), ...);
  };
  advance(query, forward.q, forward.out, args.dOut, args.dq);
  advance(key, forward.k, forward.v, args.dk, args.dv);

  forward.logSumExp += (row * forward.heads + head) * forward.queryLength;
  if (forward.segments)
    forward.segments += row * forward.queryLength;
  return args;
}

/// What precedes cuDNN's own workspace: the description of packed documents, or a copy of the
/// statistics where later slices would find theirs misaligned.
int64_t leadingBytes(const AttentionArguments &args, AttentionSlice slice) {
  if (args.segments)
    return PackedWorkspace(args, slice.rows).bytes;

  int64_t heads = slice.queryHeads(args), bytes = 4 * heads * args.queryLength;
  bool isWhole = heads == args.batch * args.heads;
  return isWhole || bytes % kCudnnAlignment == 0 ? 0 : roundedUp(bytes, kBufferAlignment);
}

/// Runs a slice of `heads` query heads on a copy of its statistics, at the workspace's start.
Task prepareOnCopy(AttentionGradArguments part, Pass pass, const Graph &graph, int64_t heads,
                   int64_t copyBytes, void *workspace, cudaStream_t stream) {
  int64_t length = part.forward.queryLength;
  Lines own = {part.forward.logSumExp, FloatType::F32, length};
  Lines copy = {workspace, FloatType::F32, length};
  part.forward.logSumExp = static_cast<float *>(workspace);

  Task attend = std::bind_front(graph.issue, operandsOf(part),
                                static_cast<std::byte *>(workspace) + copyBytes);
  auto move = [&](Lines from, Lines to) {
    return taskOf(launchesFor(MoveLinesArguments{from, to, heads, length}), stream);
  };
  bool isForward = pass == Pass::Forward;
  return [first = isForward ? attend : move(own, copy),
          second = isForward ? move(copy, own) : attend] {
    first();
    second();
  };
}

bool isAligned(const AttentionGradArguments &args, bool copiesStatistics) {
  Operands operands = operandsOf(args);
  if (copiesStatistics)
    operands[Statistics] = nullptr;

  return std::ranges::all_of(operands, [](const void *address) {
    return reinterpret_cast<uintptr_t>(address) % kCudnnAlignment == 0;
  });
}

} // namespace

Problem describeAttention(const AttentionArguments &args, Pass pass, AttentionSlice slice,
                          bool packed) {
  int64_t size = args.headSize, length = args.queryLength;
  int64_t heads = slice.kvHeads * (args.heads / args.kvHeads);
  int64_t batch = packed ? PackedWorkspace(args, slice.rows).slots : slice.rows;

  auto byToken = [&](int64_t sliceHeads, int64_t allHeads, int64_t positions, int64_t width) {
    return Layout{{batch, sliceHeads, positions, width},
                  {positions * allHeads * width, width, allHeads * width, 1}};
  };
  Layout byHead = {{batch, heads, length, 1}, {heads * length, length, 1, 1}};

  return {.pass = pass,
          .queries = byToken(heads, args.heads, length, size),
          .keys = byToken(slice.kvHeads, args.kvHeads, args.keyLength, size),
          .statistics = packed ? byToken(heads, heads, length, 1) : byHead,
          .type = args.type,
          .scale = args.scale,
          .causal = args.causal,
          .window = static_cast<int32_t>(args.window < length ? args.window : 0),
          .packedTokens = packed ? slice.rows * length : 0};
}

Task FusedAttention::prepare(const AttentionArguments &args, Scratch workspace) {
  return prepare({.forward = args}, Pass::Forward, workspace);
}

Task FusedAttention::prepare(const AttentionGradArguments &args, Scratch workspace) {
  return prepare(args, deterministic ? Pass::DeterministicBackward : Pass::Backward, workspace);
}

Task FusedAttention::prepare(const AttentionGradArguments &args, Pass pass, Scratch workspace) {
  const AttentionArguments &shape = args.forward;
  bool packed = shape.segments != nullptr, gradient = pass != Pass::Forward;
  CudnnAttention planned(shape, packed, gradient);
  if (const char *reason = planned.whyNowhere())
    refuse(shape, pass, reason);

  auto prepareByHead = [&] {
    return prepareHeadByHead(
        args, gradient, workspace, stream,
        [&](const auto &head, Scratch rest) { return prepare(head, pass, rest); });
  };
  // An earlier release's plan may have no room for the copies.
  bool canCopy = shape.heads > 1 && HeadWorkspace(shape, gradient).bytes < workspace.bytes;
  if (canCopy && planned.goesByHead() && planned.workspaceBytes() <= workspace.bytes)
    return prepareByHead();

  auto [slice, graph, needed] = fit(shape, pass, workspace.bytes);
  if (needed > workspace.bytes) {
    if (canCopy)
      return prepareByHead();
    refuse(shape, pass,
           fmt::format("it needs {} bytes of workspace for one {}, and the plan has {}", needed,
                       packed ? "row" : "key head", workspace.bytes));
  }

  int64_t leading = leadingBytes(shape, slice);
  std::vector<Task> tasks;
  for (int64_t row = 0; row < shape.batch; row += slice.rows) {
    for (int64_t kvHead = 0; kvHead < shape.kvHeads; kvHead += slice.kvHeads) {
      AttentionGradArguments part = startingAt(args, row, kvHead);
      part.forward.batch = slice.rows;
      if (!isAligned(part, /*copiesStatistics=*/leading > 0))
        refuse(shape, pass, fmt::format("it needs operands aligned to {} bytes", kCudnnAlignment));

      if (packed)
        tasks.push_back(preparePacked(part, pass, *graph, workspace.address, stream));
      else if (leading > 0)
        tasks.push_back(prepareOnCopy(part, pass, *graph, slice.queryHeads(shape), leading,
                                      workspace.address, stream));
      else
        tasks.push_back(std::bind_front(graph->issue, operandsOf(part), workspace.address));
    }
  }

  return [tasks = std::move(tasks)] {
    for (const Task &task : tasks)
      task();
  };
}

FusedAttention::Fit FusedAttention::fit(const AttentionArguments &args, Pass pass,
                                        int64_t workspaceBytes) {
  bool packed = args.segments != nullptr;
  AttentionSlice slice{args.batch, args.kvHeads};
  while (true) {
    const Graph &graph = graphFor(describeAttention(args, pass, slice, packed));
    if (!graph.refusal.empty())
      refuse(args, pass, graph.refusal);

    int64_t needed = graph.workspaceBytes + leadingBytes(args, slice);
    bool isLeast = slice.rows == 1 && (packed || slice.kvHeads == 1);
    if (needed <= workspaceBytes || isLeast)
      return {slice, &graph, needed};
    slice = shrink(args, slice, needed, workspaceBytes);
  }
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
