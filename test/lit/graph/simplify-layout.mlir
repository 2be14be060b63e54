// RUN: zerocc-opt %s --graph-simplify-layout | FileCheck %s

// CHECK-LABEL: func @transposes_cancel_around_a_slice
// CHECK-SAME: (%[[X:.+]]: tensor<2x3x4xf32>)
// CHECK-NEXT: %[[PART:.+]] = graph.slice %[[X]] axis 1 from 1
// CHECK-NEXT: %[[Y:.+]] = math.exp %[[PART]] : tensor<2x2x4xf32>
// CHECK-NEXT: return %[[Y]]
func.func @transposes_cancel_around_a_slice(%x: tensor<2x3x4xf32>) -> tensor<2x2x4xf32> {
  %0 = graph.transpose %x [1, 2, 0] : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  %1 = graph.slice %0 axis 0 from 1 : (tensor<3x4x2xf32>) -> tensor<2x4x2xf32>
  %2 = math.exp %1 : tensor<2x4x2xf32>
  %3 = graph.transpose %2 [2, 0, 1] : (tensor<2x4x2xf32>) -> tensor<2x2x4xf32>
  return %3 : tensor<2x2x4xf32>
}

// CHECK-LABEL: func @a_bias_is_added_to_the_matrix
// CHECK-SAME: (%[[X:.+]]: tensor<6x4xf32>, %[[BIAS:.+]]: tensor<4xf32>)
// CHECK-NEXT: %[[ROWS:.+]] = graph.broadcast %[[BIAS]] {{.*}} -> tensor<6x4xf32>
// CHECK-NEXT: %[[Y:.+]] = arith.addf %[[X]], %[[ROWS]]
// CHECK-NEXT: return %[[Y]]
func.func @a_bias_is_added_to_the_matrix(%x: tensor<6x4xf32>, %bias: tensor<4xf32>)
    -> tensor<6x4xf32> {
  %0 = graph.reshape %x : (tensor<6x4xf32>) -> tensor<2x3x4xf32>
  %1 = graph.broadcast %bias : (tensor<4xf32>) -> tensor<2x3x4xf32>
  %2 = arith.addf %0, %1 : tensor<2x3x4xf32>
  %3 = graph.reshape %2 : (tensor<2x3x4xf32>) -> tensor<6x4xf32>
  return %3 : tensor<6x4xf32>
}

// CHECK-LABEL: func @a_sum_over_positions_keeps_its_axes
// CHECK-NEXT: graph.reshape
// CHECK-NEXT: graph.reduce sum %{{.+}} axis 1 : (tensor<2x3x4xf32>)
func.func @a_sum_over_positions_keeps_its_axes(%x: tensor<6x4xf32>) -> tensor<2x1x4xf32> {
  %0 = graph.reshape %x : (tensor<6x4xf32>) -> tensor<2x3x4xf32>
  %1 = graph.reduce sum %0 axis 1 : (tensor<2x3x4xf32>) -> tensor<2x1x4xf32>
  return %1 : tensor<2x1x4xf32>
}

// CHECK-LABEL: func @one_transposed_operand_stays
// CHECK-NEXT: %[[FLIPPED:.+]] = graph.transpose
// CHECK-NEXT: arith.addf %{{.+}}, %[[FLIPPED]]
func.func @one_transposed_operand_stays(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = graph.transpose %x [1, 0] : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = arith.addf %x, %0 : tensor<4x4xf32>
  return %1 : tensor<4x4xf32>
}

// CHECK-LABEL: func @moving_an_axis_of_one_is_a_reshape
// CHECK-NEXT: graph.reshape
// CHECK-NEXT: return
func.func @moving_an_axis_of_one_is_a_reshape(%x: tensor<3x1x4xf32>) -> tensor<1x3x4xf32> {
  %0 = graph.transpose %x [1, 0, 2] : (tensor<3x1x4xf32>) -> tensor<1x3x4xf32>
  return %0 : tensor<1x3x4xf32>
}
