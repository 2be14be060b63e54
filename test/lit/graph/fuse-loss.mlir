// RUN: zerocc-opt %s --split-input-file --graph-fuse-loss | FileCheck %s

// A head and its bias join the loss. Only @w is a hidden matrix.
// CHECK-LABEL: graph.parameter @embed : tensor<4x4xf32> normal 2.000000e-02{{$}}
// CHECK-NEXT: graph.parameter @w {{.*}} {hidden_matrix}
// CHECK-NEXT: graph.parameter @head : tensor<4x4xf32> normal 2.000000e-02{{$}}
// CHECK-LABEL: func @model
// CHECK-SAME: (%[[T:.+]]: tensor<4xi32>, %[[BIAS:.+]]: tensor<4xf32>)
// CHECK: %[[HEAD:.+]] = graph.read @head
// CHECK: %[[H:.+]] = graph.matmul
// CHECK-NOT: graph.matmul
// CHECK: %[[SUM:.+]] = graph.linear_cross_entropy %[[H]], %[[HEAD]], %[[T]] bias %[[BIAS]]
// CHECK-SAME: chunk 256
// CHECK-NEXT: return %[[SUM]]
graph.parameter @embed : tensor<4x4xf32> normal 0.02
graph.parameter @w : tensor<4x4xf32> normal 0.02
graph.parameter @head : tensor<4x4xf32> normal 0.02
func.func @model(%t: tensor<4xi32>, %bias: tensor<4xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %embed = graph.read @embed : tensor<4x4xf32>
  %w = graph.read @w : tensor<4x4xf32>
  %head = graph.read @head : tensor<4x4xf32>
  %x = graph.gather %embed, %t : (tensor<4x4xf32>, tensor<4xi32>) -> tensor<4x4xf32>
  %h = graph.matmul %x, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %product = graph.matmul %h, %head {transpose_rhs}
      : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %rows = graph.broadcast %bias : (tensor<4xf32>) -> tensor<4x4xf32>
  %y = arith.addf %product, %rows : tensor<4x4xf32>
  %sum, %count = graph.cross_entropy %y, %t : tensor<4x4xf32>, tensor<4xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// A head of width x classes is transposed.
// CHECK-LABEL: func @model
// CHECK: %[[W:.+]] = graph.read @w
// CHECK-NEXT: %[[FLIPPED:.+]] = graph.transpose %[[W]] [1, 0]
// CHECK: graph.linear_cross_entropy %{{.+}}, %[[FLIPPED]],
graph.parameter @w : tensor<4x4xf32> normal 0.02
func.func @model(%x: tensor<4x4xf32>, %t: tensor<4xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : tensor<4x4xf32>
  %y = graph.matmul %x, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %sum, %count = graph.cross_entropy %y, %t : tensor<4x4xf32>, tensor<4xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// A matmul with a factor of its own is no head.
// CHECK-LABEL: func @model
// CHECK: %[[Y:.+]] = graph.matmul
// CHECK-NEXT: graph.cross_entropy %[[Y]]
graph.parameter @w : tensor<4x4xf32> normal 0.02
func.func @model(%x: tensor<4x4xf32>, %t: tensor<4xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : tensor<4x4xf32>
  %y = graph.matmul %x, %w {alpha = 2.0 : f32}
      : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %sum, %count = graph.cross_entropy %y, %t : tensor<4x4xf32>, tensor<4xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// A part of a joined table is an embedding, which Muon must not update.
// CHECK-LABEL: graph.parameter @part : tensor<4x4xf32> normal 2.000000e-02{{$}}
graph.parameter @part : tensor<4x4xf32> normal 0.02
func.func @model(%x: tensor<4x4xf32>, %t: tensor<4xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %part = graph.read @part : tensor<4x4xf32>
  %table = graph.concat %x, %part axis 0 : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<8x4xf32>
  %y = graph.gather %table, %t : (tensor<8x4xf32>, tensor<4xi32>) -> tensor<4x4xf32>
  %sum, %count = graph.cross_entropy %y, %t : tensor<4x4xf32>, tensor<4xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// 8 * tanh(logits / 4) is a cap of 8 on twice the logits. The hidden rows are sliced in their place.
// CHECK: func @model(%[[X:.+]]: tensor<4x2xf32>,
// CHECK: %[[ROWS:.+]] = graph.slice %[[X]] axis 0 from 0 {{.*}} -> tensor<3x2xf32>
// CHECK-NEXT: %[[TWO:.+]] = arith.constant dense<2.000000e+00>
// CHECK-NEXT: %[[SCALED:.+]] = arith.mulf %[[ROWS]], %[[TWO]]
// CHECK: graph.linear_cross_entropy %[[SCALED]], {{.*}} {softcap = 8.000000e+00 : f32}
graph.parameter @w : tensor<5x2xf32> normal 0.02
func.func @model(%x: tensor<4x2xf32>, %t: tensor<3xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : tensor<5x2xf32>
  %y = graph.matmul %x, %w {transpose_rhs} : (tensor<4x2xf32>, tensor<5x2xf32>) -> tensor<4x5xf32>
  %four = arith.constant dense<4.0> : tensor<4x5xf32>
  %eight = arith.constant dense<8.0> : tensor<4x5xf32>
  %small = arith.divf %y, %four : tensor<4x5xf32>
  %squashed = math.tanh %small : tensor<4x5xf32>
  %capped = arith.mulf %squashed, %eight : tensor<4x5xf32>
  %rows = graph.slice %capped axis 0 from 0 : (tensor<4x5xf32>) -> tensor<3x5xf32>
  %sum, %count = graph.cross_entropy %rows, %t : tensor<3x5xf32>, tensor<3xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}
