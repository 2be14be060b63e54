// Lets a test that is written for host memory run on a GPU.

#ifndef ZEROCC_TEST_GPU_MIRROR_H
#define ZEROCC_TEST_GPU_MIRROR_H

#include "kernels/Call.h"
#include "kernels/Float8Arguments.h"
#include "kernels/FourBit.h"
#include "kernels/Groups.h"
#include "kernels/Lookups.h"
#include "kernels/Routing.h"
#include "kernels/Step.h"
#include "kernels/cuda/Api.h"

#include <vector>

namespace zerocc::kernels::test {

/// Device copies of a kernel's operands. Each is an allocation that ends where the operand does, so
/// compute-sanitizer sees an access past it. A misaligned operand stays misaligned.
class Mirror {
public:
  /// Each of these points the operands at their copies.
  void redirect(Call &call);
  void redirect(MatmulArguments &args);
  void redirect(GroupedMatmulArguments &args);
  void redirect(AttentionArguments &args);
  void redirect(AttentionGradArguments &args);
  void redirect(ScatterAddArguments &args);
  void redirect(LookupGradArguments &args);
  void redirect(CompactArguments &args);
  void redirect(TopKArguments &args);
  void redirect(GroupByArguments &args);
  void redirect(DecodeArguments &args);
  void redirect(CastFp8Arguments &args);
  void redirect(TransposeFp8Arguments &args);
  void redirect(BucketShard &shard);
  void redirect(ShardMaximaArguments &args);
  void redirect(CastShardArguments &args);
  void redirect(SumArguments &args);
  void redirect(UpdateArguments &args);
  void redirect(PartialNormArguments &args);
  void redirect(BeginStepArguments &args);
  void redirect(RecordLossArguments &args);
  void redirect(DecideStepArguments &args);

  /// An operand that is not const is copied back.
  template <typename T>
  void redirect(T *&operand, int64_t bytes) {
    if (operand)
      operand = static_cast<T *>(copyOf(operand, bytes, !std::is_const_v<T>));
  }

  /// Uploads the operands, issues the task to the default stream, and downloads the results.
  void run(const cuda::Task &task) const;

private:
  struct Copy {
    void *host, *device;
    int64_t bytes;
    bool isWritten;
    cuda::DeviceMemory memory;
  };

  void *copyOf(const void *host, int64_t bytes, bool isWritten);

  std::vector<Copy> copies;
};

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_GPU_MIRROR_H
