// RUN: zerocc-opt %s --split-input-file --verify-diagnostics --graph-fuse-attention | FileCheck %s

!Heads = tensor<1x2x4x8xf32>
!Scores = tensor<1x2x4x4xf32>
// A comparison of positions is a causal mask, and the factor is the scale.
// CHECK-LABEL: func @model
// CHECK-NOT: graph.matmul
// CHECK: graph.attention {{.*}} {causal, scale = 2.500000e-01 : f32}
// CHECK-NOT: graph.softmax
func.func @model(%q: !Heads, %k: !Heads, %v: !Heads) -> !Heads {
  %s = graph.matmul %q, %k {transpose_rhs} : (!Heads, !Heads) -> !Scores
  %factor = arith.constant dense<0.25> : !Scores
  %scaled = arith.mulf %s, %factor : !Scores
  %query = graph.iota axis 2 : tensor<1x2x4x4xi32>
  %key = graph.iota axis 3 : tensor<1x2x4x4xi32>
  %later = arith.cmpi sgt, %key, %query : tensor<1x2x4x4xi32>
  %hidden = arith.constant dense<0xFF800000> : !Scores
  %m = arith.select %later, %hidden, %scaled : tensor<1x2x4x4xi1>, !Scores
  %p = graph.softmax %m : !Scores
  %o = graph.matmul %p, %v : (!Scores, !Heads) -> !Heads
  return %o : !Heads
}

// -----

!Heads = tensor<1x2x4x8xf32>
!Scores = tensor<1x2x4x4xf32>
// A table that is added is read for its band.
// CHECK-LABEL: func @model
// CHECK: graph.attention {{.*}} {causal, scale = 1.000000e+00 : f32, window = 2 : i64}
func.func @model(%q: !Heads, %k: !Heads, %v: !Heads) -> !Heads {
  %s = graph.matmul %q, %k {transpose_rhs} : (!Heads, !Heads) -> !Scores
  %table = graph.constant dense<[
      [0.0, -1.0e9, -1.0e9, -1.0e9],
      [0.0, 0.0, -1.0e9, -1.0e9],
      [-1.0e9, 0.0, 0.0, -1.0e9],
      [-1.0e9, -1.0e9, 0.0, 0.0]]> : tensor<4x4xf32>
  %bias = graph.broadcast %table : (tensor<4x4xf32>) -> !Scores
  %m = arith.addf %s, %bias : !Scores
  %p = graph.softmax %m : !Scores
  %o = graph.matmul %p, %v : (!Scores, !Heads) -> !Heads
  return %o : !Heads
}

// -----

!Heads = tensor<1x2x4x8xf32>
!Scores = tensor<1x2x4x4xf32>
// One element off the band keeps the scores.
// CHECK-LABEL: func @model
// CHECK-NOT: graph.attention
// CHECK: graph.softmax
func.func @model(%q: !Heads, %k: !Heads, %v: !Heads) -> !Heads {
  %s = graph.matmul %q, %k {transpose_rhs} : (!Heads, !Heads) -> !Scores
  %table = graph.constant dense<[
      [0.0, -1.0e9, -1.0e9, -1.0e9],
      [0.0, 0.0, -1.0e9, -1.0e9],
      [0.0, 0.0, 0.0, -1.0e9],
      [0.0, -1.0e9, 0.0, 0.0]]> : tensor<4x4xf32>
  %bias = graph.broadcast %table : (tensor<4x4xf32>) -> !Scores
  %m = arith.addf %s, %bias : !Scores
  %p = graph.softmax %m : !Scores
  %o = graph.matmul %p, %v : (!Scores, !Heads) -> !Heads
  return %o : !Heads
}

// -----

!Heads = tensor<1x2x1024x8xf32>
!Scores = tensor<1x2x1024x1024xf32>
// CHECK-LABEL: func @model
// CHECK-NOT: graph.attention
// CHECK: graph.softmax
func.func @model(%q: !Heads, %k: !Heads, %v: !Heads, %mask: !Scores) -> !Heads {
  %s = graph.matmul %q, %k {transpose_rhs} : (!Heads, !Heads) -> !Scores
  %m = arith.addf %s, %mask : !Scores
  %p = graph.softmax %m : !Scores
  // expected-warning @below {{stores all its scores, which takes time and memory, since its mask depends on an input}}
  %o = graph.matmul %p, %v : (!Scores, !Heads) -> !Heads
  return %o : !Heads
}

// -----

!Heads = tensor<1x2x4x8xf32>
!Scores = tensor<1x2x4x4xf32>
// Repeated heads are passed once, and dropout keeps its rate and its salt.
// CHECK-LABEL: func @model
// CHECK: graph.attention
// CHECK-SAME: dropout = 5.000000e-01 : f32, salt = 3 : i32
// CHECK-SAME: (tensor<1x4x2x8xf32>, tensor<1x4x1x8xf32>, tensor<1x4x1x8xf32>
func.func @model(%q: !Heads, %one: tensor<1x1x4x8xf32>, %keys: tensor<1x2xi32>) -> !Heads {
  %k = graph.broadcast %one : (tensor<1x1x4x8xf32>) -> !Heads
  %s = graph.matmul %q, %k {transpose_rhs} : (!Heads, !Heads) -> !Scores
  %p = graph.softmax %s : !Scores
  %d = graph.dropout %p, %keys {rate = 0.5 : f32, salt = 3 : i32}
      : (!Scores, tensor<1x2xi32>) -> !Scores
  %o = graph.matmul %d, %k : (!Scores, !Heads) -> !Heads
  return %o : !Heads
}

// -----

!Heads = tensor<1x2x4x8xf32>
!Scores = tensor<1x2x4x4xf32>
// Weights that something else reads must be stored.
// CHECK-LABEL: func @model
// CHECK-NOT: graph.attention
// CHECK: return
func.func @model(%q: !Heads) -> (!Heads, !Scores) {
  %s = graph.matmul %q, %q {transpose_rhs} : (!Heads, !Heads) -> !Scores
  %p = graph.softmax %s : !Scores
  %o = graph.matmul %p, %q : (!Scores, !Heads) -> !Heads
  return %o, %p : !Heads, !Scores
}
