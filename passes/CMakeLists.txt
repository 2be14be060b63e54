# TableGen takes its search path from the directory.
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name Zerocc)
mlir_tablegen(passes.md -gen-pass-doc)
add_public_tablegen_target(ZeroccPassesIncGen)

add_library(ZeroccPlanner STATIC
  planner/BucketCosts.cpp planner/Buckets.cpp planner/BucketUses.cpp planner/CostModel.cpp
  planner/Estimate.cpp planner/Explain.cpp planner/Placement.cpp planner/Recomputation.cpp
  planner/Schedule.cpp planner/Search.cpp planner/Space.cpp planner/Timeline.cpp)
target_link_libraries(ZeroccPlanner PUBLIC ZeroccBase)

add_library(ZeroccPasses STATIC
  Costs.cpp Utilities.cpp
  graph/Autocast.cpp graph/Autodiff.cpp graph/BuildStep.cpp graph/CheckLookups.cpp
  graph/CheckModel.cpp graph/Checks.cpp graph/Decompose.cpp graph/Fuse.cpp graph/FuseAttention.cpp
  graph/FuseLoss.cpp graph/FusionPlan.cpp graph/Head.cpp graph/Intervals.cpp graph/Lora.cpp
  graph/Masks.cpp graph/RelaxResiduals.cpp graph/SimplifyLayout.cpp graph/TrainedRows.cpp
  graph/VaryLoss.cpp graph/VerifyPrecision.cpp
  sched/Accumulate.cpp sched/Graft.cpp
  sched/Lower.cpp sched/LowerGraph.cpp sched/LowerZero.cpp sched/Place.cpp sched/Replay.cpp
  sched/Simulate.cpp sched/Storage.cpp sched/Streams.cpp sched/Verify.cpp
  zero/Bucket.cpp zero/BucketStates.cpp zero/Describe.cpp zero/ExpandMuon.cpp
  zero/FuseUpdate.cpp zero/MuonRounds.cpp
  zero/Partition.cpp zero/Plan.cpp zero/Prefetch.cpp zero/Recompute.cpp zero/Select.cpp
  zero/Offload.cpp zero/QuantizeGradients.cpp zero/QuantizeWeights.cpp zero/SecondaryShards.cpp
  zero/Verify.cpp)
add_dependencies(ZeroccPasses ZeroccPassesIncGen)
target_link_libraries(ZeroccPasses PUBLIC ZeroccPlanner ZeroccSched)
zerocc_use_mlir(ZeroccPasses)

add_subdirectory(codegen)
