// RUN: zerocc-opt %s --split-input-file --graph-relax-residuals | FileCheck %s

// CHECK-LABEL: func @model
// CHECK-NEXT: %[[X:.+]] = math.exp
// CHECK-NEXT: %[[STREAM:.+]] = graph.relax %[[X]]
// CHECK-NEXT: %[[BRANCH:.+]] = graph.matmul %[[STREAM]]
// CHECK-NEXT: %[[SUM:.+]] = arith.addf %[[BRANCH]], %[[STREAM]]
// CHECK-NEXT: %[[NEXT:.+]] = graph.relax %[[SUM]]
// CHECK-NEXT: return %[[NEXT]]
func.func @model(%w: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %x = math.exp %w : tensor<4x4xf32>
  %branch = graph.matmul %x, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %sum = arith.addf %branch, %x : tensor<4x4xf32>
  return %sum : tensor<4x4xf32>
}

// -----

// Neither sum adds a value to a product of it.
// CHECK-LABEL: func @model
// CHECK-NOT: graph.relax
// CHECK: return
func.func @model(%w: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %x = math.exp %w : tensor<4x4xf32>
  %square = arith.mulf %x, %x : tensor<4x4xf32>
  %series = arith.addf %x, %square : tensor<4x4xf32>
  %other = graph.matmul %w, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %sum = arith.addf %series, %other : tensor<4x4xf32>
  return %sum : tensor<4x4xf32>
}
