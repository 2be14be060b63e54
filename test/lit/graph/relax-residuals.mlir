// RUN: zerocc-opt %s --split-input-file --graph-relax-residuals | FileCheck %s

// CHECK-LABEL: func @model
// CHECK-NEXT: %[[X:.+]] = graph.matmul
// CHECK-NEXT: %[[STREAM:.+]] = graph.relax %[[X]]
// CHECK-NEXT: %[[BRANCH:.+]] = graph.matmul %[[STREAM]]
// CHECK-NEXT: %[[SUM:.+]] = arith.addf %[[BRANCH]], %[[STREAM]]
// CHECK-NEXT: %[[NEXT:.+]] = graph.relax %[[SUM]]
// CHECK-NEXT: return %[[NEXT]]
func.func @model(%w: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %x = graph.matmul %w, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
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
  %x = graph.matmul %w, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %square = arith.mulf %x, %x : tensor<4x4xf32>
  %series = arith.addf %x, %square : tensor<4x4xf32>
  %other = graph.matmul %w, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %sum = arith.addf %series, %other : tensor<4x4xf32>
  return %sum : tensor<4x4xf32>
}

// -----

// An input that layers refine keeps its bits.
// CHECK-LABEL: func @model
// CHECK-NOT: graph.relax
// CHECK: return
func.func @model(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %first = graph.matmul %x, %x : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %y = arith.addf %x, %first : tensor<4x4xf32>
  %second = graph.matmul %y, %x : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %z = arith.addf %y, %second : tensor<4x4xf32>
  return %z : tensor<4x4xf32>
}

// -----

// So does a bias with a mask in it, which attention layers share.
// CHECK-LABEL: func @model
// CHECK-NOT: graph.relax
// CHECK: return
func.func @model(%x: tensor<4x4xf32>, %hides: tensor<4x4xi1>) -> tensor<4x4xf32> {
  %bias = graph.matmul %x, %x : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %hidden = arith.constant dense<-1.0e9> : tensor<4x4xf32>
  %mask = arith.select %hides, %hidden, %bias : tensor<4x4xi1>, tensor<4x4xf32>
  %scores = graph.matmul %mask, %x : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %masked = arith.addf %scores, %mask : tensor<4x4xf32>
  return %masked : tensor<4x4xf32>
}
