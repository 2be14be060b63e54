// RUN: zerocc-opt %s --graph-pipeline | FileCheck %s --check-prefix=GRAPH
// RUN: zerocc-opt %s --zerocc-pipeline="world-size=8 stage=0" | FileCheck %s
// RUN: not zerocc-opt %s --zerocc-pipeline="world-size=4" 2>&1 | FileCheck %s --check-prefix=SMALL

// A collective's derivative is its transpose.
// GRAPH-LABEL: func @train
// GRAPH: graph.phase backward
// GRAPH-DAG: zero.communicate reduce_scatter {{.*}} over sequence 2 : tensor<512x64xf32> -> tensor<256x64xf32>
// GRAPH-DAG: zero.communicate all_to_all {{.*}} over expert 4

// The planner counts both, their derivatives, the gradients' all-reduce and that of the statistics.
// CHECK: zero.plan = #zero.plan<{{.*}} collectives = 6,
// CHECK: zero.mesh [expert 4, sequence 2] stage 0

// Each runs over its own axis, is given a time, and overlaps with what does not need it.
// CHECK-LABEL: func @step
// CHECK: sched.collective all_to_all %{{.+}} to %[[ROUTED:[0-9]+]]
// CHECK-SAME: group_size = 4 : i64, group_stride = 2 : i64
// CHECK-SAME: #sched.stream<collectives>, sched.time =
// CHECK-NEXT: %[[ARRIVED:.+]] = sched.record
// CHECK-NOT: sched.wait %[[ARRIVED]]
// CHECK: sched.call "matmul"
// CHECK: sched.wait %[[ARRIVED]]
// CHECK-NEXT: sched.launch {{.*}}%[[ROUTED]]
// CHECK: sched.collective all_gather {{.*}}{group_size = 2 : i64, sched.live

// SMALL: error: the groups must divide the world and each other

!x = tensor<256x64xf32>
!all = tensor<512x64xf32>
!w = tensor<64x64xf32>
graph.parameter @a : !w normal 0.02
graph.parameter @b : !w normal 0.02
func.func @model(%x: !x {graph.input = "column0"}, %t: tensor<512xi32> {graph.input = "column1"})
    -> (tensor<1xf32>, tensor<1xf32>) {
  %a = graph.read @a : !w
  %h = graph.matmul %x, %a : (!x, !w) -> !x
  %routed = zero.communicate all_to_all %h over expert 4 : !x -> !x
  %b = graph.read @b : !w
  %shared = graph.matmul %x, %b : (!x, !w) -> !x
  %both = arith.mulf %routed, %shared : !x
  %logits = zero.communicate all_gather %both over sequence 2 : !x -> !all
  %sum, %count = graph.cross_entropy %logits, %t : !all, tensor<512xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}
