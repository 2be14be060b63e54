// RUN: zerocc-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: func @ops_that_move_nothing_go
// CHECK-SAME: (%[[X:.+]]: tensor<1x4xf32>)
// CHECK-NEXT: return %[[X]]
func.func @ops_that_move_nothing_go(%x: tensor<1x4xf32>) -> tensor<1x4xf32> {
  %0 = graph.slice %x axis 1 from 0 : (tensor<1x4xf32>) -> tensor<1x4xf32>
  %1 = graph.concat %0 axis 0 : (tensor<1x4xf32>) -> tensor<1x4xf32>
  %2 = graph.reduce sum %1 axis 0 : (tensor<1x4xf32>) -> tensor<1x4xf32>
  %3 = graph.transpose %2 [0, 1] : (tensor<1x4xf32>) -> tensor<1x4xf32>
  return %3 : tensor<1x4xf32>
}

// CHECK-LABEL: func @reshapes_merge
// CHECK-SAME: (%[[X:.+]]: tensor<8xf32>)
// CHECK-NEXT: %[[Y:.+]] = graph.reshape %[[X]] : (tensor<8xf32>) -> tensor<4x2xf32>
// CHECK-NEXT: return %[[Y]]
func.func @reshapes_merge(%x: tensor<8xf32>) -> tensor<4x2xf32> {
  %0 = graph.reshape %x : (tensor<8xf32>) -> tensor<2x4xf32>
  %1 = graph.reshape %0 : (tensor<2x4xf32>) -> tensor<4x2xf32>
  return %1 : tensor<4x2xf32>
}

// CHECK-LABEL: func @square_transpose_stays
// CHECK-NEXT: graph.transpose
func.func @square_transpose_stays(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = graph.transpose %x [1, 0] : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// CHECK-LABEL: func @transposes_merge
// CHECK-SAME: (%[[X:.+]]: tensor<2x3x4xf32>)
// CHECK-NEXT: %[[Y:.+]] = graph.transpose %[[X]] [1, 2, 0]
// CHECK-NEXT: return %[[Y]]
func.func @transposes_merge(%x: tensor<2x3x4xf32>) -> tensor<3x4x2xf32> {
  %0 = graph.transpose %x [1, 0, 2] : (tensor<2x3x4xf32>) -> tensor<3x2x4xf32>
  %1 = graph.transpose %0 [0, 2, 1] : (tensor<3x2x4xf32>) -> tensor<3x4x2xf32>
  return %1 : tensor<3x4x2xf32>
}
