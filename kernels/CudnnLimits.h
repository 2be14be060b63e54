// Which attention cuDNN takes, and the workspace to plan for it. The compiler chooses the kernel,
// so this file foresees cuDNN's answers and uses nothing of CUDA's. Nothing here reads an address.

#ifndef ZEROCC_KERNELS_CUDNNLIMITS_H
#define ZEROCC_KERNELS_CUDNNLIMITS_H

#include "kernels/CudaLimits.h"

#include <utility>

namespace zerocc::kernels::cuda {

/// What cuDNN assumes of every operand's address.
constexpr int64_t kCudnnAlignment = 16;

/// The part of a problem that one call of cuDNN takes: whole rows, or some key heads of one row
/// with their query heads. Either way its statistics are dense, as cuDNN's gradient assumes.
struct AttentionSlice {
  /// Over all its rows.
  int64_t queryHeads(const AttentionArguments &args) const {
    return rows * kvHeads * (args.heads / args.kvHeads);
  }

  int64_t rows, kvHeads;
};

inline int64_t roundedUp(int64_t size, int64_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

/// An empty slot still costs cuDNN some blocks that do nothing. Rows of shorter documents go to the
/// tiled kernels, and have little attention to compute.
constexpr int64_t kTokensPerDocumentSlot = 512, kMaxDocumentSlots = 1024;

/// What describes `rows` rows of packed documents to cuDNN, at the start of the workspace.
struct PackedWorkspace {
  PackedWorkspace(const AttentionArguments &args, int64_t rows)
      : slots(std::min(std::max(rows * args.queryLength / kTokensPerDocumentSlot, 4 * rows),
                       kMaxDocumentSlots)) {
    auto take = [this](int64_t words) {
      return std::exchange(bytes, bytes + roundedUp(4 * words, kBufferAlignment));
    };
    statistics = take(rows * args.queryLength * args.heads);
    firstRow = take(2);
    descents = firstRow + 4;
    lengths = take(slots);
    for (int64_t *starts : {&queryStarts, &keyStarts, &statisticsStarts})
      *starts = take(2 * (slots + 1));
  }

  int64_t slots;
  /// In bytes.
  int64_t statistics, firstRow, descents, lengths, queryStarts, keyStarts, statisticsStarts;
  int64_t bytes = 0;
};

/// Dense copies of one query head and of its key head, for all rows, at the start of the workspace.
struct HeadWorkspace {
  HeadWorkspace(const AttentionArguments &args, bool gradient) {
    auto take = [this](int64_t size) {
      return std::exchange(bytes, bytes + roundedUp(size, kBufferAlignment));
    };
    int64_t queries = args.batch * args.queryLength, keys = args.batch * args.keyLength;
    auto takeHeads = [&](int64_t tokens, std::initializer_list<int64_t *> tensors) {
      for (int64_t *tensor : tensors)
        *tensor = take(2 * tokens * args.headSize);
    };

    statistics = take(4 * queries);
    takeHeads(queries, {&q, &out});
    takeHeads(keys, {&k, &v});
    if (!gradient)
      return;

    takeHeads(queries, {&dOut, &dq});
    takeHeads(keys, {&dk, &dv});
    if (args.heads > args.kvHeads)
      for (int64_t *sums : {&dkSums, &dvSums})
        *sums = take(4 * keys * args.headSize);
  }

  /// In bytes. The sums are in float32, over the query heads that share the key head.
  int64_t statistics = 0, q = 0, out = 0, k = 0, v = 0;
  int64_t dOut = 0, dq = 0, dk = 0, dv = 0, dkSums = 0, dvSums = 0;
  int64_t bytes = 0;
};

/// One pass of attention, as cuDNN would run it.
class CudnnAttention {
public:
  /// It is `packed` if it has segments.
  CudnnAttention(const AttentionArguments &args, bool packed, bool gradient)
      : args(args), packed(packed), gradient(gradient) {}

  /// Why no GPU's cuDNN can compute it, or null.
  const char *whyNowhere() const {
    if (args.type == FloatType::F32)
      return "cuDNN takes only bf16 and fp16";
    if (args.dropout > 0)
      return "cuDNN cannot draw dropout's masks";
    if (args.softcap > 0)
      return "cuDNN is not given scores with a soft cap";
    if (args.window > 0 && !args.causal)
      return "cuDNN takes only causal windows";
    if (packed && !args.causal)
      return "cuDNN takes only causal packed documents";
    if (args.batch == 0 || args.heads == 0 || args.headSize == 0 || args.keyLength == 0 ||
        args.queryLength < 2)
      return "cuDNN needs rows of two tokens or more";
    return nullptr;
  }

  /// Why it cannot on this GPU, or null. `architecture` is 90 for sm_90, and 0 for any GPU.
  const char *whyNotOn(int architecture, bool reproducible) const {
    if (const char *reason = whyNowhere())
      return reason;

    if (args.headSize % 8 != 0)
      return "cuDNN needs a head size that 8 divides";
    if (args.headSize > (architecture / 10 == 9 ? 256 : 128))
      return "cuDNN takes heads of up to 128, or 256 on sm_90";
    if (args.window > 0 && args.window < args.queryLength && args.queryLength > args.keyLength)
      return "cuDNN takes no window with more queries than keys";
    if (isTooLarge(/*heads=*/1, /*kvHeads=*/1))
      return "cuDNN is not given a head of more than 2^31 elements";

    if (packed)
      return whyNotPacked(architecture, reproducible);
    return gradient ? whyNoGradient(architecture, reproducible) : nullptr;
  }

  /// Whether the GPU has cuDNN's newer kernels, and not those that it wrote for sm_80.
  static bool hasNewerKernels(int architecture) {
    return architecture / 10 == 9 || architecture / 10 == 10;
  }

  /// Whether cuDNN is to get a `HeadWorkspace`'s copies. They save memory on long rows, and cuDNN
  /// is not relied on for offsets of more than 31 bits.
  bool goesByHead() const {
    return isTooLarge(args.heads, args.kvHeads) ||
           bytesInSlices() > std::max<double>(kMostSliceWorkspaceBytes, bytesByHead());
  }

  /// It never falls as rows grow, so that the longest row that fits can be searched for.
  int64_t workspaceBytes() const {
    double planned = bytesInSlices();
    if (goesByHead())
      planned = std::max(bytesByHead(), std::min<double>(planned, kMostSliceWorkspaceBytes));
    return static_cast<int64_t>(std::min(planned, 0x1p56)); // so that sums cannot overflow
  }

private:
  bool isTooLarge(int64_t heads, int64_t kvHeads) const {
    int64_t perRow = std::max(args.queryLength * heads, args.keyLength * kvHeads);
    return args.batch * perRow * args.headSize > INT32_MAX;
  }

  /// It holds the whole problem if that is small, and always the least slice.
  double bytesInSlices() const {
    double least = bytesFor(packed ? AttentionSlice{1, args.kvHeads} : AttentionSlice{1, 1});
    double whole = bytesFor({args.batch, args.kvHeads});
    if (gradient && !packed)
      whole += scoreBytes({1, 1});
    return std::max(least, std::min<double>(whole, kUsualAttentionWorkspaceBytes));
  }

  double bytesByHead() const {
    AttentionArguments head = args;
    head.heads = head.kvHeads = 1;
    double bytes = static_cast<double>(HeadWorkspace(args, gradient).bytes) +
                   CudnnAttention(head, packed, /*gradient=*/false).bytesFor({args.batch, 1});
    if (!gradient)
      return bytes;

    // With no key head to share, it sums only the queries' gradient. Half as much again is spare.
    double words = 1.5 * roundedUp(args.headSize, 64) + 2;
    return bytes + sizeof(float) * words * args.batch * roundedUp(args.queryLength, 128);
  }

  const char *whyNotPacked(int architecture, bool reproducible) const {
    if (!hasNewerKernels(architecture))
      return "cuDNN takes packed documents only on sm_90 and sm_100";
    if (reproducible)
      return "cuDNN is not reproducible on packed documents";
    if (args.headSize % 16 != 0)
      return "cuDNN needs a head size that 16 divides for packed documents";
    return nullptr;
  }

  const char *whyNoGradient(int architecture, bool reproducible) const {
    if (!reproducible)
      return nullptr;
    if (!hasNewerKernels(architecture))
      return "cuDNN's gradient is reproducible only on sm_90 and sm_100";

    if (goesByHead() || bytesFor({1, 1}) + scoreBytes({1, 1}) > workspaceBytes())
      return "cuDNN's reproducible gradient stores the scores, and these rows are too long";
    return nullptr;
  }

  /// An estimate on the high side, since cuDNN tells only on a GPU.
  double bytesFor(AttentionSlice slice) const {
    double bytes = kLeastLibraryWorkspaceBytes;
    if (packed) {
      constexpr int64_t kDescriptorBytesPerSlot = 4096;
      PackedWorkspace description(args, slice.rows);
      bytes += description.bytes + description.slots * kDescriptorBytesPerSlot;
    }
    if (!gradient)
      return bytes;

    // It sums all three gradients in float32 for every query head, and keeps two words a query.
    double queries = roundedUp(args.queryLength, 128), keys = roundedUp(args.keyLength, 128);
    double words = (queries + 2 * keys) * roundedUp(args.headSize, 64) + 2 * queries;

    // A slice may need a copy of its statistics. Every length has the room, so none needs less.
    if (!packed && slice.rows * slice.kvHeads < args.batch * args.kvHeads)
      words += queries;
    return bytes + sizeof(float) * words * slice.queryHeads(args);
  }

  /// Its deterministic kernels may store the scores.
  double scoreBytes(AttentionSlice slice) const {
    double heads = slice.queryHeads(args);
    return sizeof(float) * heads * roundedUp(args.queryLength, 128) *
           roundedUp(args.keyLength, 128);
  }

  AttentionArguments args;
  bool packed, gradient;
};

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDNNLIMITS_H
