// RUN: zerocc-opt %s --split-input-file --graph-compact-loss | FileCheck %s
// RUN: zerocc-opt %s --split-input-file --graph-compact-loss --graph-autodiff --graph-decompose --graph-fuse \
// RUN:   | FileCheck %s --check-prefix=FUSED
// RUN: zerocc-opt %s --split-input-file --graph-compact-loss --graph-autodiff --graph-decompose \
// RUN:   --graph-autocast="type=bf16 gradient-type=bf16" --graph-fuse | FileCheck %s --check-prefix=HALF

!x = tensor<128x4xf32>
!w = tensor<8x4xf32>
!n = tensor<1xf32>

// CHECK: %[[KEPT:.+]], %[[SOURCES:.+]], %[[PLACES:.+]] = graph.compact
// CHECK-NEXT: %[[READERS:.+]] = graph.reshape %[[PLACES]]
// CHECK: %[[ROWS:.+]] = graph.windows %{{.+}}, %[[SOURCES]], %[[READERS]]
// CHECK-NEXT: graph.linear_cross_entropy %[[ROWS]], %{{.+}}, %[[KEPT]] chunk 64 {labelled_first}

// The first chunk always runs. The second's matmuls and softmax need labels, but its sum does not.
// FUSED-LABEL: func @train
// FUSED-NOT: needs_labels
// FUSED: %[[FIRST:.+]] = graph.matmul {{.*}} {transpose_lhs} :
// FUSED: %[[LOGITS:.+]] = graph.matmul {{.*}} {graph.needs_labels = 64 : i64, transpose_rhs}
// FUSED: graph.launch @{{.+}}(%[[LOGITS]], {{.*}}) {graph.needs_labels = 64 : i64}
// FUSED-NOT: needs_labels
// FUSED: graph.matmul {{.*}} plus %[[FIRST]] {graph.needs_labels = 64 : i64, transpose_lhs}

// The first chunk's gradient is rounded even if the second is skipped.
// HALF: %[[TOTAL:.+]] = graph.matmul {{.*}} plus {{.*}} {graph.needs_labels = 64 : i64, transpose_lhs}
// HALF-NEXT: graph.launch @{{.+}}(%[[TOTAL]]) :
graph.parameter @w : !w normal 0.02
func.func @model(%x: !x, %input: tensor<2x64xi32> {graph.input = "targets"}, %count: !n) -> (!n, !n) {
  %w = graph.read @w : !w
  %targets = graph.reshape %input : (tensor<2x64xi32>) -> tensor<128xi32>
  %sum = graph.linear_cross_entropy %x, %w, %targets chunk 64 : !x, !w, tensor<128xi32>
  return %sum, %count : !n, !n
}

// -----

!x = tensor<128x4xf32>
!w = tensor<8x4xf32>
!n = tensor<1xf32>

// The runtime counts the labels of no other input.
// CHECK-LABEL: graph.parameter @other
// CHECK-NOT: graph.compact
graph.parameter @other : !w normal 0.02
func.func @model(%x: !x, %input: tensor<2x64xi32> {graph.input = "input_ids"}, %count: !n) -> (!n, !n) {
  %w = graph.read @other : !w
  %targets = graph.reshape %input : (tensor<2x64xi32>) -> tensor<128xi32>
  %sum = graph.linear_cross_entropy %x, %w, %targets chunk 64 : !x, !w, tensor<128xi32>
  return %sum, %count : !n, !n
}
