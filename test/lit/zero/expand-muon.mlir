// RUN: zerocc-opt %s --zero-expand-muon | FileCheck %s

// CHECK-LABEL: func @wide_matrix_takes_five_steps_in_its_own_type
// CHECK-NEXT: zero.on_owner %{{.+}} : !zero.owned<tensor<2x8xbf16> on 1>
// CHECK: math.sqrt %{{.+}} : tensor<1x1xf32>
// CHECK: %[[X:.+]] = arith.truncf
// CHECK-NEXT: %[[GRAM:.+]] = graph.matmul %[[X]], %[[X]] {transpose_rhs} {{.*}} -> tensor<2x2xbf16>
// CHECK-NEXT: %[[P:.+]] = graph.matmul %[[GRAM]], %[[GRAM]] plus %[[GRAM]]
// CHECK-SAME: {alpha = 2.031500e+00 : f32, beta = -4.775000e+00 : f32}
// CHECK-NEXT: graph.matmul %[[P]], %[[X]] plus %[[X]] {beta = 3.444500e+00 : f32}
// CHECK-COUNT-4: {beta = 3.444500e+00 : f32}
// CHECK-NEXT: zero.yield
func.func @wide_matrix_takes_five_steps_in_its_own_type(%m: !zero.owned<tensor<2x8xbf16> on 1>) {
  %0 = zero.orthogonalize %m : !zero.owned<tensor<2x8xbf16> on 1>
  return
}

// Its last step carries the scale sqrt(8 / 2).
// CHECK-LABEL: func @tall_matrix_uses_the_smaller_gram_matrix
// CHECK: %[[X:.+]] = arith.divf
// CHECK-NEXT: graph.matmul %[[X]], %[[X]] {transpose_lhs} {{.*}} -> tensor<2x2xf32>
// CHECK-NEXT: %[[P:.+]] = graph.matmul
// CHECK-NEXT: graph.matmul %[[X]], %[[P]] plus %[[X]]
// CHECK: %[[Y:.+]] = graph.matmul {{.*}} {alpha = 2.000000e+00 : f32, beta = 6.88899993 : f32}
// CHECK-NEXT: zero.yield %[[Y]]
func.func @tall_matrix_uses_the_smaller_gram_matrix(%m: !zero.owned<tensor<8x2xf32> on 0>) {
  %0 = zero.orthogonalize %m : !zero.owned<tensor<8x2xf32> on 0>
  return
}

// CHECK-LABEL: func @a_batch_shares_its_matmuls_but_not_its_norm
// CHECK: math.sqrt %{{.+}} : tensor<3x1x1xf32>
// CHECK-COUNT-15: graph.matmul {{.*}} -> tensor<3x2x{{.}}xbf16>
// CHECK-NEXT: zero.yield
func.func @a_batch_shares_its_matmuls_but_not_its_norm(%m: !zero.owned<tensor<3x2x8xbf16> on 0>) {
  %0 = zero.orthogonalize %m : !zero.owned<tensor<3x2x8xbf16> on 0>
  return
}
