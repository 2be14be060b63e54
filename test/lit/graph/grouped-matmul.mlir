// RUN: zerocc-opt %s --split-input-file --verify-diagnostics --graph-autodiff \
// RUN:   --graph-autocast="type=bf16 gradient-type=f32" | FileCheck %s

// Both gradients are grouped products. The stack's two terms add up in float32, within the call.
// CHECK-LABEL: func @train
// CHECK-SAME: %[[SIZES:arg0]]: tensor<2xi32>
// CHECK: %[[W:.+]] = graph.read @w : tensor<2x4x4xbf16>
// CHECK: %[[H:.+]] = graph.grouped_matmul %[[X:.+]], %[[W]] groups %[[SIZES]] {transpose_rhs} {{.*}} -> tensor<1x4xbf16>
// CHECK: graph.phase backward
// CHECK: %[[DH:.+]] = graph.grouped_matmul %[[DY:.+]], %[[W]] groups %[[SIZES]] {transpose_rhs} {{.*}} -> tensor<1x4xbf16>
// CHECK-NEXT: %[[FIRST:.+]] = graph.grouped_matmul %[[H]], %[[DY]] groups %[[SIZES]] {transpose_lhs} {{.*}} -> tensor<2x4x4xf32>
// CHECK-NEXT: %[[DW:.+]] = graph.grouped_matmul %[[DH]], %[[X]] groups %[[SIZES]] plus %[[FIRST]] {transpose_lhs} {{.*}} -> tensor<2x4x4xf32>
// CHECK-NEXT: graph.gradient @w, %[[DW]]
!rows = tensor<1x4xf32>
!stack = tensor<2x4x4xf32>
graph.parameter @w : !stack normal 0.02
func.func @model(%sizes: tensor<2xi32>, %x: !rows) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : !stack
  %h = graph.grouped_matmul %x, %w groups %sizes {transpose_rhs}
      : (!rows, !stack, tensor<2xi32>) -> !rows
  %y = graph.grouped_matmul %h, %w groups %sizes : (!rows, !stack, tensor<2xi32>) -> !rows
  %sum = graph.reduce sum %y axis 1 : (!rows) -> tensor<1x1xf32>
  %loss = graph.reshape %sum : (tensor<1x1xf32>) -> tensor<1xf32>
  return %loss, %loss : tensor<1xf32>, tensor<1xf32>
}

// -----

// graph.grouped_matmul C1
func.func @batched(%x: tensor<1x8x3xf32>, %w: tensor<2x3x5xf32>, %sizes: tensor<2xi32>) {
  // expected-error @below {{'graph.grouped_matmul' op needs a matrix of rows, and sizes with one axis}}
  %0 = graph.grouped_matmul %x, %w groups %sizes
      : (tensor<1x8x3xf32>, tensor<2x3x5xf32>, tensor<2xi32>) -> tensor<8x5xf32>
  return
}

// -----

// graph.grouped_matmul C1
func.func @table_of_sizes(%x: tensor<8x3xf32>, %w: tensor<2x3x5xf32>, %sizes: tensor<1x2xi32>) {
  // expected-error @below {{'graph.grouped_matmul' op needs a matrix of rows, and sizes with one axis}}
  %0 = graph.grouped_matmul %x, %w groups %sizes
      : (tensor<8x3xf32>, tensor<2x3x5xf32>, tensor<1x2xi32>) -> tensor<8x5xf32>
  return
}

// -----

// graph.grouped_matmul C2
func.func @more_groups(%x: tensor<8x3xf32>, %w: tensor<4x3x5xf32>, %sizes: tensor<2xi32>) {
  // expected-error @below {{'graph.grouped_matmul' op needs an `rhs` of 2 x 3 x 5 and a result of 8 x 5}}
  %0 = graph.grouped_matmul %x, %w groups %sizes
      : (tensor<8x3xf32>, tensor<4x3x5xf32>, tensor<2xi32>) -> tensor<8x5xf32>
  return
}

// -----

// graph.grouped_matmul C2
func.func @not_transposed(%x: tensor<8x3xf32>, %w: tensor<2x3x5xf32>, %sizes: tensor<2xi32>) {
  // expected-error @below {{'graph.grouped_matmul' op needs an `rhs` of 2 x 5 x 3 and a result of 8 x 5}}
  %0 = graph.grouped_matmul %x, %w groups %sizes {transpose_rhs}
      : (tensor<8x3xf32>, tensor<2x3x5xf32>, tensor<2xi32>) -> tensor<8x5xf32>
  return
}

// -----

// graph.grouped_matmul C3
func.func @other_rows(%x: tensor<8x3xf32>, %w: tensor<7x5xf32>, %sizes: tensor<2xi32>) {
  // expected-error @below {{'graph.grouped_matmul' op needs an `rhs` of 8 x 5 and a result of 2 x 3 x 5}}
  %0 = graph.grouped_matmul %x, %w groups %sizes {transpose_lhs}
      : (tensor<8x3xf32>, tensor<7x5xf32>, tensor<2xi32>) -> tensor<2x3x5xf32>
  return
}

// -----

// graph.grouped_matmul C3
func.func @both_transposed(%x: tensor<8x3xf32>, %w: tensor<8x5xf32>, %sizes: tensor<2xi32>) {
  // expected-error @below {{'graph.grouped_matmul' op cannot transpose both operands}}
  %0 = graph.grouped_matmul %x, %w groups %sizes {transpose_lhs, transpose_rhs}
      : (tensor<8x3xf32>, tensor<8x5xf32>, tensor<2xi32>) -> tensor<2x3x5xf32>
  return
}

// -----

// graph.grouped_matmul C4
func.func @mixed(%x: tensor<8x3xf32>, %w: tensor<2x3x5xbf16>, %sizes: tensor<2xi32>) {
  // expected-error @below {{'graph.grouped_matmul' op needs `lhs` and `rhs` of one element type}}
  %0 = graph.grouped_matmul %x, %w groups %sizes
      : (tensor<8x3xf32>, tensor<2x3x5xbf16>, tensor<2xi32>) -> tensor<8x5xf32>
  return
}

// -----

// graph.grouped_matmul C4
func.func @narrows(%x: tensor<8x3xf32>, %w: tensor<2x3x5xf32>, %sizes: tensor<2xi32>) {
  // expected-error @below {{'graph.grouped_matmul' op must give f32 or its operands' element type}}
  %0 = graph.grouped_matmul %x, %w groups %sizes
      : (tensor<8x3xf32>, tensor<2x3x5xf32>, tensor<2xi32>) -> tensor<8x5xbf16>
  return
}

// -----

// graph.grouped_matmul C5
func.func @bias(%x: tensor<8x3xf32>, %w: tensor<2x3x5xf32>, %sizes: tensor<2xi32>,
    %addend: tensor<5xf32>) {
  // expected-error @below {{'graph.grouped_matmul' op needs an addend of the result's type}}
  %0 = graph.grouped_matmul %x, %w groups %sizes plus %addend
      : (tensor<8x3xf32>, tensor<2x3x5xf32>, tensor<2xi32>, tensor<5xf32>) -> tensor<8x5xf32>
  return
}
