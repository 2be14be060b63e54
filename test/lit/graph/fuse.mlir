// RUN: zerocc-opt %s --split-input-file --graph-fuse | FileCheck %s

// CHECK: graph.kernel @[[KERNEL:.+]] {
// CHECK-NEXT: ^bb0(%[[X:.+]]: tensor<4x4xf32>):
// CHECK-NEXT: %[[EXP:.+]] = math.exp %[[X]]
// CHECK-NEXT: %[[SUM:.+]] = graph.reduce sum %[[EXP]]
// CHECK-NEXT: %[[SPREAD:.+]] = graph.broadcast %[[SUM]]
// CHECK-NEXT: %[[Y:.+]] = arith.divf %[[EXP]], %[[SPREAD]]
// CHECK-NEXT: graph.yield %[[Y]] :
// CHECK-LABEL: func @row_reduction_shares_its_users_kernel
// CHECK-NEXT: %[[Y:.+]] = graph.launch @[[KERNEL]]
// CHECK-NEXT: return %[[Y]]
func.func @row_reduction_shares_its_users_kernel(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = math.exp %x : tensor<4x4xf32>
  %1 = graph.reduce sum %0 axis 1 : (tensor<4x4xf32>) -> tensor<4x1xf32>
  %2 = graph.broadcast %1 : (tensor<4x1xf32>) -> tensor<4x4xf32>
  %3 = arith.divf %0, %2 : tensor<4x4xf32>
  return %3 : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func @sum_across_rows_ends_a_kernel
// CHECK-SAME: (%[[X:.+]]: tensor<4x4xf32>)
// CHECK-NEXT: %[[SUM:.+]] = graph.launch @{{.+}}(%[[X]]) {{.*}} -> tensor<1x4xf32>
// CHECK-NEXT: graph.launch @{{.+}}(%[[X]], %[[SUM]])
func.func @sum_across_rows_ends_a_kernel(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = graph.reduce sum %x axis 0 : (tensor<4x4xf32>) -> tensor<1x4xf32>
  %1 = graph.broadcast %0 : (tensor<1x4xf32>) -> tensor<4x4xf32>
  %2 = arith.divf %x, %1 : tensor<4x4xf32>
  return %2 : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func @equal_kernels_are_defined_once
// CHECK-NEXT: %[[A:.+]] = graph.launch @[[KERNEL:.+]](%
// CHECK-NEXT: %[[B:.+]] = graph.matmul %[[A]], %[[A]]
// CHECK-NEXT: graph.launch @[[KERNEL]](%[[B]])
func.func @equal_kernels_are_defined_once(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = math.tanh %x : tensor<4x4xf32>
  %1 = graph.matmul %0, %0 : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = math.tanh %1 : tensor<4x4xf32>
  return %2 : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func @cheap_value_is_computed_again_not_saved
// CHECK-SAME: (%[[X:.+]]: tensor<4x4xf32>)
// CHECK-NEXT: %[[A:.+]] = graph.launch @{{.+}}(%[[X]])
// CHECK-NEXT: %[[B:.+]] = graph.matmul %[[A]], %[[A]]
// CHECK-NEXT: graph.launch @{{.+}}(%[[B]], %[[X]])
func.func @cheap_value_is_computed_again_not_saved(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = math.tanh %x : tensor<4x4xf32>
  %1 = arith.negf %0 : tensor<4x4xf32>
  %2 = graph.matmul %1, %1 : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %3 = arith.mulf %0, %2 : tensor<4x4xf32>
  return %3 : tensor<4x4xf32>
}

// -----

graph.parameter @w : tensor<4x4xf32> normal 0.02

// CHECK-LABEL: func @each_op_has_its_own_reads
// CHECK-NEXT: %[[FIRST:.+]] = graph.read @w
// CHECK-NEXT: %[[H:.+]] = graph.matmul %{{.+}}, %[[FIRST]]
// CHECK-NEXT: %[[SECOND:.+]] = graph.read @w
// CHECK-NEXT: graph.matmul %[[H]], %[[SECOND]]
func.func @each_op_has_its_own_reads(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %w = graph.read @w : tensor<4x4xf32>
  %0 = graph.matmul %x, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = graph.matmul %0, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = math.tanh %1 : tensor<4x4xf32>
  return %2 : tensor<4x4xf32>
}

// CHECK-LABEL: func @gradient_follows_its_kernel
// CHECK-NEXT: %[[BOTH:.+]]:2 = graph.launch
// CHECK-NEXT: graph.gradient @w, %[[BOTH]]#0
// CHECK-NEXT: return %[[BOTH]]#1
func.func @gradient_follows_its_kernel(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = math.tanh %x : tensor<4x4xf32>
  graph.gradient @w, %0 : tensor<4x4xf32>
  %1 = math.exp %x : tensor<4x4xf32>
  return %1 : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func @only_aligned_rows_are_a_view
// CHECK-SAME: (%[[X:.+]]: tensor<4x64xf32>)
// CHECK-NEXT: %[[UNALIGNED:.+]] = graph.launch @{{.+}}(%[[X]])
// CHECK-NEXT: %[[ALIGNED:.+]] = graph.slice %[[X]] axis 0 from 2
// CHECK-NEXT: return %[[ALIGNED]], %[[UNALIGNED]]
func.func @only_aligned_rows_are_a_view(%x: tensor<4x64xf32>)
    -> (tensor<2x64xf32>, tensor<2x64xf32>) {
  %0 = graph.slice %x axis 0 from 2 : (tensor<4x64xf32>) -> tensor<2x64xf32>
  %1 = graph.slice %x axis 0 from 1 : (tensor<4x64xf32>) -> tensor<2x64xf32>
  return %0, %1 : tensor<2x64xf32>, tensor<2x64xf32>
}

// -----

// CHECK-LABEL: func @tables_are_operands_and_masks_are_i32
// CHECK-DAG: %[[MASK:.+]] = graph.constant dense<[1, 0]> : tensor<2xi32>
// CHECK-DAG: %[[TABLE:.+]] = graph.constant dense<[1.000000e+00, 2.000000e+00]> : tensor<2xbf16>
// CHECK: graph.launch @{{.+}}(%[[TABLE]], %{{.+}}, %[[MASK]])
func.func @tables_are_operands_and_masks_are_i32(%x: tensor<2xbf16>) -> tensor<2xbf16> {
  %mask = arith.constant dense<[true, false]> : tensor<2xi1>
  %table = arith.constant dense<[1.0, 2.0]> : tensor<2xbf16>
  %0 = arith.select %mask, %table, %x : tensor<2xi1>, tensor<2xbf16>
  return %0 : tensor<2xbf16>
}

// -----

// Each move doubles a chain's depth, so a few are enough.
// CHECK-LABEL: func @deep_chain_is_cut_even_at_a_mask
// CHECK-NEXT: %[[MASK:.+]] = graph.launch {{.*}} -> tensor<4x4xi32>
// CHECK-NEXT: graph.launch @{{.+}}(%[[MASK]]) : (tensor<4x4xi32>) -> tensor<4x4xf32>
func.func @deep_chain_is_cut_even_at_a_mask(%x: tensor<4x4xf32>, %y: tensor<4x4xf32>)
    -> tensor<4x4xf32> {
  %mask = arith.cmpf olt, %x, %y : tensor<4x4xf32>
  %0 = graph.transpose %mask [1, 0] : (tensor<4x4xi1>) -> tensor<4x4xi1>
  %1 = graph.transpose %0 [1, 0] : (tensor<4x4xi1>) -> tensor<4x4xi1>
  %2 = graph.transpose %1 [1, 0] : (tensor<4x4xi1>) -> tensor<4x4xi1>
  %3 = graph.transpose %2 [1, 0] : (tensor<4x4xi1>) -> tensor<4x4xi1>
  %4 = graph.transpose %3 [1, 0] : (tensor<4x4xi1>) -> tensor<4x4xi1>
  %5 = graph.transpose %4 [1, 0] : (tensor<4x4xi1>) -> tensor<4x4xi1>
  %6 = graph.transpose %5 [1, 0] : (tensor<4x4xi1>) -> tensor<4x4xi1>
  %7 = arith.uitofp %6 : tensor<4x4xi1> to tensor<4x4xf32>
  return %7 : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: func @a_shared_value_is_not_stored_across_a_matmul
// CHECK-NEXT: %[[BOTH:.+]]:2 = graph.launch
// CHECK-NEXT: graph.matmul %[[BOTH]]#0
// CHECK-NEXT: graph.matmul %[[BOTH]]#1
// CHECK-NEXT: return
!m = tensor<4x4xf32>
func.func @a_shared_value_is_not_stored_across_a_matmul(%x: !m, %y: !m) -> (!m, !m) {
  %shared = arith.mulf %x, %y : !m
  %0 = math.exp %shared : !m
  %1 = graph.matmul %0, %x : (!m, !m) -> !m
  %2 = math.tanh %shared : !m
  %3 = graph.matmul %2, %x : (!m, !m) -> !m
  return %1, %3 : !m, !m
}

// A slice of what is in memory is not stored for its second use, and other heads share its kernel.
// CHECK-LABEL: func @heads_of_one_input_share_a_kernel
// CHECK-NEXT: graph.launch @{{.+}}(%arg0) : (tensor<2x6x8xf32>) -> (tensor<2x4x8xf32>, tensor<2x2x8xf32>)
// CHECK-NEXT: return
func.func @heads_of_one_input_share_a_kernel(%x: tensor<2x6x8xf32>) -> (tensor<2x4x8xf32>, tensor<2x2x8xf32>) {
  %q = graph.slice %x axis 1 from 0 : (tensor<2x6x8xf32>) -> tensor<2x4x8xf32>
  %square = arith.mulf %q, %q : tensor<2x4x8xf32>
  %k = graph.slice %x axis 1 from 4 : (tensor<2x6x8xf32>) -> tensor<2x2x8xf32>
  return %square, %k : tensor<2x4x8xf32>, tensor<2x2x8xf32>
}
