// Puts our own kernels before and after cuDNN's ragged attention.

#include "kernels/cuda/PackedAttention.h"

#include "kernels/cuda/Documents.h"
#include "kernels/cuda/Queue.h"

namespace zerocc::kernels::cuda {
namespace {

using namespace cudnn;

template <typename T>
T *at(void *workspace, int64_t offset) {
  return reinterpret_cast<T *>(static_cast<std::byte *>(workspace) + offset);
}

FindDocumentsArguments documentsOf(const AttentionArguments &args, const PackedWorkspace &layout,
                                   void *workspace) {
  return {.segments = args.segments,
          .rows = args.batch,
          .length = args.queryLength,
          .slots = layout.slots,
          .firstRow = at<int32_t>(workspace, layout.firstRow),
          .lengths = at<int32_t>(workspace, layout.lengths),
          .queries = {at<int64_t>(workspace, layout.queryStarts), args.heads * args.headSize},
          .keys = {at<int64_t>(workspace, layout.keyStarts), args.kvHeads * args.headSize},
          .statistics = {at<int64_t>(workspace, layout.statisticsStarts), args.heads}};
}

} // namespace

Task preparePacked(AttentionGradArguments args, Pass pass, const Graph &graph, void *workspace,
                   cudaStream_t stream) {
  const AttentionArguments &forward = args.forward;
  int64_t rows = forward.batch, heads = forward.heads, length = forward.queryLength;
  PackedWorkspace layout(forward, rows);
  FindDocumentsArguments documents = documentsOf(forward, layout, workspace);
  auto *statistics = at<float>(workspace, layout.statistics); // [rows, length, heads]

  Operands operands = operandsOf(args);
  operands[Statistics] = statistics;
  operands[QueryLengths] = operands[KeyLengths] = documents.lengths;
  operands[QStarts] = operands[OutStarts] = documents.queries.elements;
  operands[KStarts] = operands[VStarts] = documents.keys.elements;
  operands[StatisticsStarts] = documents.statistics.elements;

  Launches before = launchesFor(documents), after;
  RowFindings found{.firstRow = documents.firstRow};
  if (shouldFindDescents(forward)) {
    auto *descents = at<int32_t>(workspace, layout.descents);
    append(before, launchesFor(FindDescentsArguments{forward.segments, rows, length, descents}));
    found.descents = descents;
  }

  // Our kernels run last, and so overwrite whatever the rows that cuDNN did not take were given.
  if (pass == Pass::Forward) {
    after = launchesFor(TransposeArguments{statistics, forward.logSumExp, rows, length, heads});
    append(after, tensorCoreLaunches(forward, found));
  } else {
    append(before,
           launchesFor(TransposeArguments{forward.logSumExp, statistics, rows, heads, length}));
    args.delta = statistics; // cuDNN is done with them by then
    after = tensorCoreLaunches(args, found);
  }

  return [describe = taskOf(before, stream), finish = taskOf(after, stream), &graph, operands,
          rest = at<std::byte>(workspace, layout.bytes)] {
    describe();
    graph.issue(operands, rest);
    finish();
  };
}

} // namespace zerocc::kernels::cuda
