// RUN: zerocc-opt %s --split-input-file --graph-tile-rows=tiles=2 | FileCheck %s
// RUN: zerocc-opt %s --split-input-file --graph-tile-rows=tiles=2 --graph-autodiff | FileCheck %s --check-prefix=BACKWARD
// RUN: zerocc-opt %s --split-input-file --graph-tile-rows | FileCheck %s --check-prefix=SHORT

// A chain runs on one tile and then on the next. A sum over rows adds up the tiles' own.

// SHORT-NOT: graph.tiles
// CHECK-LABEL: func.func @model
// CHECK-SAME: graph.tiles = 2
// CHECK: %[[UP:.*]] = graph.read @up
// CHECK: %[[TILES:.*]]:2 = graph.split %arg0
// CHECK-NEXT: %[[H0:.*]] = graph.matmul %[[TILES]]#0, %[[UP]] {{.*}} -> tensor<4x16xf32>
// CHECK-NEXT: %[[E0:.*]] = math.exp %[[H0]]
// CHECK-NEXT: %[[S0:.*]] = graph.reduce sum %[[E0]] axis 0
// CHECK-NEXT: graph.matmul %[[TILES]]#1, %[[UP]]
// CHECK: %[[S1:.*]] = graph.reduce sum
// CHECK-NEXT: graph.concat %[[S0]], %[[S1]] axis 0

// The second tile's gradient of the weight is added to by the first's.
// BACKWARD: graph.phase backward
// BACKWARD: %[[TERM:.*]] = graph.matmul {{.*}} {transpose_lhs}
// BACKWARD: %[[TOTAL:.*]] = graph.matmul {{.*}} plus %[[TERM]] {transpose_lhs}
// BACKWARD-NEXT: graph.gradient @up, %[[TOTAL]]
graph.parameter @up : tensor<4x16xf32> normal 0.1
func.func @model(%x: tensor<8x4xf32> {graph.input = "column0"}) -> (tensor<1xf32>, tensor<1xf32>) {
  %up = graph.read @up : tensor<4x16xf32>
  %h = graph.matmul %x, %up : (tensor<8x4xf32>, tensor<4x16xf32>) -> tensor<8x16xf32>
  %e = math.exp %h : tensor<8x16xf32>
  %columns = graph.reduce sum %e axis 0 : (tensor<8x16xf32>) -> tensor<1x16xf32>
  %all = graph.reduce sum %columns axis 1 : (tensor<1x16xf32>) -> tensor<1x1xf32>
  %sum = graph.reshape %all : (tensor<1x1xf32>) -> tensor<1xf32>
  %count = arith.constant dense<8.0> : tensor<1xf32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// An op that needs whole rows gets the tiles joined. Dropout's tiles share a salt, and the second
// starts 4 rows of 4 numbers further on.

// CHECK-LABEL: func.func @model
// CHECK: %[[D0:.*]] = graph.dropout {{.*}}salt = 1
// CHECK: arith.constant dense<16> : tensor<1x1xi32>
// CHECK: %[[D1:.*]] = graph.dropout {{.*}}salt = 1
// CHECK-NEXT: %[[WHOLE:.*]] = graph.concat %[[D0]], %[[D1]] axis 0 {tiles}
// CHECK-NEXT: graph.transpose %[[WHOLE]]

// BACKWARD: graph.phase backward
// BACKWARD-COUNT-2: graph.dropout {{.*}}salt = 1
graph.parameter @w : tensor<4x4xf32> normal 0.1
func.func @model(%x: tensor<8x4xf32> {graph.input = "column0"},
                 %keys: tensor<1x2xi32> {graph.input = "row_keys"}) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : tensor<4x4xf32>
  %h = graph.matmul %x, %w : (tensor<8x4xf32>, tensor<4x4xf32>) -> tensor<8x4xf32>
  %d = graph.dropout %h, %keys {rate = 0.5 : f32} : (tensor<8x4xf32>, tensor<1x2xi32>) -> tensor<8x4xf32>
  %t = graph.transpose %d [1, 0] : (tensor<8x4xf32>) -> tensor<4x8xf32>
  %flat = graph.reshape %t : (tensor<4x8xf32>) -> tensor<32xf32>
  %sum = graph.reduce sum %flat axis 0 : (tensor<32xf32>) -> tensor<1xf32>
  %count = arith.constant dense<8.0> : tensor<1xf32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}
