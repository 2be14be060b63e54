// RUN: zerocc-opt %s --graph-decode-weights | FileCheck %s

!nested = !zero.blocks<64 x i4, i8, nf4>
graph.parameter @a : tensor<16x16xf32> normal 0.02 {frozen, stacked, stored = !nested}
graph.parameter @b : tensor<32x16xf32> normal 0.02 {frozen, stacked, stored = !nested}
graph.stack @ab [@a, @b] : tensor<48x16xf32>
graph.parameter @flipped : tensor<16x20xf32> normal 0.02
    {frozen, transposed, stored = !zero.blocks<64 x i4, f32, fp4>}

// Each use decodes for itself, and each matrix of a stack starts a group.
// CHECK-LABEL: func @stack
// CHECK-COUNT-2: graph.decode %{{.+}} by %{{.+}} {group_elements = 256 : i64} : (tensor<3x132xi8>, tensor<3x2xf32>) -> tensor<48x16xf32>
// CHECK-NEXT: graph.matmul
func.func @stack(%x: tensor<4x16xf32>) -> tensor<4x16xf32> {
  %w = graph.read @ab : tensor<48x16xf32>
  %y = graph.matmul %x, %w {transpose_rhs} : (tensor<4x16xf32>, tensor<48x16xf32>) -> tensor<4x48xf32>
  %z = graph.matmul %y, %w : (tensor<4x48xf32>, tensor<48x16xf32>) -> tensor<4x16xf32>
  return %z : tensor<4x16xf32>
}

// CHECK-LABEL: func @transposed
// CHECK-NOT: graph.scales
// CHECK: %[[W:.+]] = graph.decode %{{.+}} {fp4} : (tensor<2x144xi8>) -> tensor<20x16xf32>
// CHECK-NEXT: graph.matmul %arg0, %[[W]] {transpose_rhs}
func.func @transposed(%x: tensor<4x16xf32>) -> tensor<4x20xf32> {
  %w = graph.read @flipped : tensor<16x20xf32>
  %y = graph.matmul %x, %w : (tensor<4x16xf32>, tensor<16x20xf32>) -> tensor<4x20xf32>
  return %y : tensor<4x20xf32>
}
