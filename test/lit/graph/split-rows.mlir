// RUN: zerocc-opt %s --graph-split-rows=sequence-ranks=2 | FileCheck %s
// RUN: not zerocc-opt %s --graph-split-rows=sequence-ranks=3 2>&1 | FileCheck %s --check-prefix=UNEVEN

// UNEVEN: error: 'graph.attention' op has heads that 'sequence-ranks' does not divide

// Rows of 7 tokens are padded to two parts of 4, but attention sees 7. The one key head is repeated.

// CHECK-LABEL: func.func @model
// CHECK-SAME: %[[SHARD:[a-z0-9]*]]: tensor<1xi32> {graph.input = "shard"}
// CHECK: graph.gather {{.*}} -> tensor<4x8xf32>
// CHECK: zero.communicate all_to_all {{.*}} over sequence 2 : tensor<2x1x4x3x4xf32>
// CHECK: graph.attention {{.*}} (tensor<1x7x1x4xf32>, tensor<1x7x1x4xf32>, tensor<1x7x1x4xf32>)
// CHECK: zero.communicate all_to_all {{.*}} over sequence 2 : tensor<2x1x4x1x4xf32>

// Padding has no target, and the ranks' sums are added.
// CHECK: %[[TARGETS:.*]] = graph.reshape {{.*}} -> tensor<4xi32>
// CHECK: %[[SUM:.*]], %{{.*}} = graph.cross_entropy %{{.*}}, %[[TARGETS]] : tensor<4x8xf32>
// CHECK-NEXT: %[[ALL:.*]] = zero.communicate all_gather %[[SUM]] over sequence 2
// CHECK-NEXT: %[[TOTAL:.*]] = graph.reduce sum %[[ALL]]
// CHECK: %[[FIRST:.*]] = arith.cmpi eq, %[[SHARD]]
// CHECK: arith.select %[[FIRST]], %[[TOTAL]]
graph.parameter @table : tensor<8x8xf32> normal 0.1
func.func @model(%ids: tensor<1x7xi32> {graph.input = "input_ids"},
                 %labels: tensor<1x7xi32> {graph.input = "targets"}) -> (tensor<1xf32>, tensor<1xf32>) {
  %table = graph.read @table : tensor<8x8xf32>
  %tokens = graph.reshape %ids : (tensor<1x7xi32>) -> tensor<7xi32>
  %x = graph.gather %table, %tokens : (tensor<8x8xf32>, tensor<7xi32>) -> tensor<7x8xf32>
  %q = graph.reshape %x : (tensor<7x8xf32>) -> tensor<1x7x2x4xf32>
  %k = graph.slice %q axis 2 from 0 : (tensor<1x7x2x4xf32>) -> tensor<1x7x1x4xf32>
  %out, %lse = graph.attention %q, %k, %k {scale = 0.5 : f32, causal}
      : (tensor<1x7x2x4xf32>, tensor<1x7x1x4xf32>, tensor<1x7x1x4xf32>) -> (tensor<1x7x2x4xf32>, tensor<1x2x7xf32>)
  %logits = graph.reshape %out : (tensor<1x7x2x4xf32>) -> tensor<7x8xf32>
  %targets = graph.reshape %labels : (tensor<1x7xi32>) -> tensor<7xi32>
  %sum, %count = graph.cross_entropy %logits, %targets : tensor<7x8xf32>, tensor<7xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}
