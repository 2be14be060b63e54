// RUN: zerocc-opt %s | zerocc-opt --graph-fuse-loss="chunk-rows=64" --graph-compact-loss --graph-vary-loss \
// RUN:   | FileCheck %s --implicit-check-not=func.func
// RUN: zerocc-opt %s --graph-fuse-loss="chunk-rows=64" --graph-autodiff --graph-decompose --graph-autocast \
// RUN:   | FileCheck %s --check-prefix=TWICE --implicit-check-not=graph.matmul
// RUN: zerocc-opt %s --graph-decompose | FileCheck %s --check-prefix=PLAIN
// RUN: zerocc-opt %s --graph-autodiff --graph-build-step | FileCheck %s --check-prefix=STEP

!x = tensor<128x4xf32>
!w = tensor<8x4xf32>
!column = tensor<128x1xf32>
!n = tensor<1xf32>

// The rows' losses go back to where their tokens were, and the planner gets no other chunks.
// CHECK: func.func @model
// CHECK: %[[KEPT:.+]], %[[SOURCES:.+]], %[[PLACES:.+]] = graph.compact
// CHECK: %[[LOSSES:.+]] = graph.linear_cross_entropy per_row %{{.+}}, %{{.+}}, %[[KEPT]] chunk 64
// CHECK: graph.windows %[[LOSSES]], %[[PLACES]],

// Both passes belong to the backward phase, and the second one's logits are not the first one's.
// TWICE-LABEL: func.func @train
// TWICE: graph.phase backward
// TWICE-COUNT-2: graph.matmul {{.*}} {transpose_rhs}
// TWICE: graph.matmul {{.*}} {graph.again, transpose_rhs}
// TWICE: graph.matmul {{.*}} {transpose_lhs}
// TWICE: graph.matmul {{.*}} {graph.again, transpose_rhs}
// TWICE: graph.matmul {{.*}} plus {{.*}} {transpose_lhs}
// TWICE-LABEL: func.func @infer
// TWICE-COUNT-2: graph.matmul {{.*}} {transpose_rhs}

// PLAIN: %[[COLUMN:.+]] = arith.select {{.*}} tensor<128x1xf32>
// PLAIN: arith.mulf %[[COLUMN]], %[[COLUMN]]

// STEP: graph.loss {{.*}} scores %{{.+}} : tensor<128x2xf32>
graph.parameter @w : !w normal 0.02
func.func @model(%x: !x {graph.input = "column0"}, %input: tensor<2x64xi32> {graph.input = "targets"})
    -> (!n, !n, tensor<128x2xf32>) {
  %w = graph.read @w : !w
  %logits = graph.matmul %x, %w {transpose_rhs} : (!x, !w) -> tensor<128x8xf32>
  %targets = graph.reshape %input : (tensor<2x64xi32>) -> tensor<128xi32>
  %losses, %count = graph.cross_entropy per_row %logits, %targets : tensor<128x8xf32>, tensor<128xi32>
  %squares = arith.mulf %losses, %losses : !column
  %total = graph.reduce sum %squares axis 0 : (!column) -> tensor<1x1xf32>
  %sum = graph.reshape %total : (tensor<1x1xf32>) -> !n
  %scores = graph.concat %losses, %squares axis 1 : (!column, !column) -> tensor<128x2xf32>
  return %sum, %count, %scores : !n, !n, tensor<128x2xf32>
}
