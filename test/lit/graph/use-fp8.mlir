// RUN: zerocc-opt %s --graph-use-fp8 | FileCheck %s
// RUN: zerocc-opt %s --graph-use-fp8 --graph-fuse | FileCheck %s --check-prefix=FUSED

// The input and the gradient are each cast once, and the backward pass reads only the input's bytes.
// CHECK: %[[XS:.+]], %[[X:.+]], %[[XT:.+]] = graph.cast_fp8 {{.*}} plain tensor<4x16xf8E4M3FN> transposed tensor<16x16xf8E4M3FN>
// CHECK-NEXT: %[[W:.+]] = graph.read @w : tensor<32x16xf8E4M3FN>
// CHECK-NEXT: %[[WS:.+]] = graph.scales @w
// CHECK-NEXT: graph.scaled_matmul %[[X]] by %[[XS]], %[[W]] by %[[WS]] {fast_accumulation}
// CHECK: graph.phase backward
// CHECK: %[[GS:.+]], %[[G:.+]], %[[GT:.+]] = graph.cast_fp8 {{.*}} plain tensor<4x32xf8E5M2> transposed tensor<32x16xf8E5M2>
// CHECK: %[[WT:.+]] = graph.transpose_fp8
// CHECK: graph.scaled_matmul %[[G]] by %[[GS]], %[[WT]] by %{{[^ ]+}} :
// CHECK-NEXT: %[[DW:.+]] = graph.scaled_matmul %[[GT]] by %[[GS]], %[[XT]] by %[[XS]] :
// CHECK-NEXT: graph.gradient @w, %[[DW]]

// The kernel that computes the input takes its rows' maxima too.
// FUSED: math.exp
// FUSED-NOT: graph.yield
// FUSED: graph.reduce max {{.*}} -> tensor<4x1xf32>

!x = tensor<4x16xf32>
!y = tensor<4x32xf32>
!w = tensor<32x16xf32>
graph.parameter @w : !w normal 0.02 {stored = f8E4M3FN}

func.func @train(%input: !x) -> !x {
  graph.phase forward
  %x = math.exp %input : !x
  %w = graph.read @w : !w
  %y = graph.matmul %x, %w {transpose_rhs} : (!x, !w) -> !y

  graph.phase backward
  %dx = graph.matmul %y, %w : (!y, !w) -> !x
  %dw = graph.matmul %y, %x {transpose_lhs} : (!y, !x) -> !w
  graph.gradient @w, %dw : !w
  return %dx : !x
}
