// Instantiates CUTLASS's grouped GEMM for Hopper. This file alone is compiled for sm_90a, and is
// not run by the emulator, so it holds only types and their arguments.

#include "kernels/cuda/Cutlass.h"

#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/group_array_problem_shape.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

namespace zerocc::kernels::cuda {
namespace {

namespace gemm = cutlass::gemm;
namespace epilogue = cutlass::epilogue;
using cutlass::arch::OpClassTensorOp;
using cutlass::arch::Sm90;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

using Bf16 = cutlass::bfloat16_t;
using ProblemShape = cute::Shape<int, int, int>;

/// Two multiprocessors take tiles that lie above each other, and share the loads of the right side.
using Tile = cute::Shape<cute::_128, cute::_256, cute::_64>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;

template <typename Element>
constexpr int kAlignment = 16 / sizeof(Element);

/// A layout that is a pointer makes the kernel read a stride for each group.
template <typename LeftLayout, typename RightLayout, typename Result>
struct Products {
  using Epilogue = typename epilogue::collective::CollectiveBuilder<
      Sm90, OpClassTensorOp, Tile, Cluster, epilogue::collective::EpilogueTileAuto, float, float,
      Result, RowMajor *, kAlignment<Result>, Result, RowMajor *, kAlignment<Result>,
      epilogue::PtrArrayTmaWarpSpecializedCooperative>::CollectiveOp;

  using Stages = gemm::collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>;
  using Mainloop = typename gemm::collective::CollectiveBuilder<
      Sm90, OpClassTensorOp, Bf16, LeftLayout *, kAlignment<Bf16>, Bf16, RightLayout *,
      kAlignment<Bf16>, float, Tile, Cluster, Stages,
      gemm::KernelPtrArrayTmaWarpSpecializedCooperative>::CollectiveOp;

  using Kernel =
      gemm::kernel::GemmUniversal<gemm::GroupProblemShape<ProblemShape>, Mainloop, Epilogue>;
  using Gemm = gemm::device::GemmUniversalAdapter<Kernel>;

  static_assert(Kernel::SharedStorageSize <= 227 << 10, "more than a block has on sm_90");
};

void check(cutlass::Status status, const char *action) {
  if (status != cutlass::Status::kSuccess)
    failInCutlass(action, cutlassGetStatusString(status));
}

/// The table has plain types of the same layout. Of a stride, all but one entry are constants.
template <typename Theirs, typename Ours>
void pointAt(Theirs *&theirs, Ours *ours) {
  static_assert(sizeof(Theirs) == sizeof(Ours));
  theirs = reinterpret_cast<Theirs *>(ours);
}

template <typename Gemm>
typename Gemm::Arguments argumentsFor(const GroupedMatmulArguments &args, int multiprocessors) {
  CutlassTable table(args);
  typename Gemm::Arguments theirs{};
  theirs.mode = gemm::GemmUniversalMode::kGrouped;
  theirs.hw_info.sm_count = multiprocessors;

  theirs.problem_shape.num_groups = static_cast<int>(args.groups);
  pointAt(theirs.problem_shape.problem_shapes, table.shapes);
  pointAt(theirs.mainloop.ptr_A, table.left);
  pointAt(theirs.mainloop.dA, table.leftStrides);
  pointAt(theirs.mainloop.ptr_B, table.right);
  pointAt(theirs.mainloop.dB, table.rightStrides);
  pointAt(theirs.epilogue.ptr_D, table.results);
  pointAt(theirs.epilogue.dD, table.resultStrides);
  pointAt(theirs.epilogue.dC, table.resultStrides);

  // With a beta of 0 it loads no addend.
  theirs.epilogue.thread.alpha = 1;
  theirs.epilogue.thread.beta = args.addend ? 1 : 0;
  if (args.addend)
    pointAt(theirs.epilogue.ptr_C, table.addends);

  // Going along the shorter side first keeps more of the operands in the L2 cache.
  using Order = decltype(theirs.scheduler.raster_order);
  int64_t height = args.transposeLhs ? args.k : args.rows / args.groups;
  theirs.scheduler.raster_order = height < args.n ? Order::AlongM : Order::AlongN;
  return theirs;
}

template <typename LeftLayout, typename RightLayout, typename Result>
std::function<void()> prepare(const GroupedMatmulArguments &args, int multiprocessors,
                              cudaStream_t stream) {
  using Gemm = typename Products<LeftLayout, RightLayout, Result>::Gemm;
  typename Gemm::Arguments theirs = argumentsFor<Gemm>(args, multiprocessors);
  check(Gemm::can_implement(theirs), "take");
  if (Gemm::get_workspace_size(theirs) > kCutlassDescriptorBytes)
    check(cutlass::Status::kErrorWorkspaceNull, "fit");

  // This loads the kernel. The workspace is left alone until that runs.
  Gemm gemm;
  check(gemm.initialize(theirs, CutlassTable(args).descriptors, stream), "prepare");
  return [gemm, stream]() mutable { check(gemm.run(stream), "launch"); };
}

} // namespace

std::function<void()> prepareCutlassProducts(const GroupedMatmulArguments &args,
                                             int multiprocessors, cudaStream_t stream) {
  if (args.transposeRhs)
    return prepare<RowMajor, ColumnMajor, Bf16>(args, multiprocessors, stream);
  if (!args.transposeLhs)
    return prepare<RowMajor, RowMajor, Bf16>(args, multiprocessors, stream);
  if (args.outputType == FloatType::BF16)
    return prepare<ColumnMajor, RowMajor, Bf16>(args, multiprocessors, stream);
  return prepare<ColumnMajor, RowMajor, float>(args, multiprocessors, stream);
}

} // namespace zerocc::kernels::cuda
