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
    firstRow = take(1);
    lengths = take(slots);
    for (int64_t *starts : {&queryStarts, &keyStarts, &statisticsStarts})
      *starts = take(2 * (slots + 1));
  }

  int64_t slots;
  int64_t statistics, firstRow, lengths, queryStarts, keyStarts, statisticsStarts; // in bytes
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

    if (packed)
      return whyNotPacked(architecture, reproducible);
    return gradient ? whyNoGradient(architecture, reproducible) : nullptr;
  }

  /// Whether the GPU has cuDNN's newer kernels, and not those that it wrote for sm_80.
  static bool hasNewerKernels(int architecture) {
    return architecture / 10 == 9 || architecture / 10 == 10;
  }

  /// It holds the whole problem if that is small, and always the least slice.
  int64_t workspaceBytes() const {
    double least = bytesFor(packed ? AttentionSlice{1, args.kvHeads} : AttentionSlice{1, 1});
    double whole = bytesFor({args.batch, args.kvHeads});
    if (gradient && !packed)
      whole += scoreBytes({1, 1});

    double planned = std::max(least, std::min<double>(whole, kUsualAttentionWorkspaceBytes));
    return static_cast<int64_t>(std::min(planned, 0x1p56)); // so that sums cannot overflow
  }

private:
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
    if (reproducible && !hasNewerKernels(architecture))
      return "cuDNN's gradient is reproducible only on sm_90 and sm_100";

    auto fits = [&](AttentionSlice slice) {
      return bytesFor(slice) + (reproducible ? scoreBytes(slice) : 0) <= workspaceBytes();
    };
    if (fits({args.batch, args.kvHeads}))
      return nullptr;
    if (reproducible && !fits({1, 1}))
      return "cuDNN's reproducible gradient stores the scores, and these rows are too long";

    int64_t heads = fits({1, args.kvHeads}) ? args.heads : args.heads / args.kvHeads;
    if (heads * args.queryLength * sizeof(float) % kCudnnAlignment != 0)
      return "cuDNN would take it in slices, which need a row length that 4 divides";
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
    return bytes + sizeof(float) * words * queryHeadsIn(slice);
  }

  /// Its deterministic kernels may store the scores.
  double scoreBytes(AttentionSlice slice) const {
    return sizeof(float) * queryHeadsIn(slice) * roundedUp(args.queryLength, 128) *
           roundedUp(args.keyLength, 128);
  }

  double queryHeadsIn(AttentionSlice slice) const {
    int64_t perRow = slice.kvHeads * (args.heads / args.kvHeads);
    return static_cast<double>(slice.rows) * perRow;
  }

  AttentionArguments args;
  bool packed, gradient;
};

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDNNLIMITS_H
