// RUN: zerocc-opt %s --split-input-file --graph-join-matmuls | FileCheck %s
// RUN: zerocc-opt %s --split-input-file --graph-join-matmuls=reduce-bucket=600 | FileCheck %s --check-prefix=BOUND
// RUN: zerocc-opt %s --split-input-file --graph-join-matmuls="reduce-bucket=600 reproducible" | FileCheck %s

!x = tensor<4x16xf32>
!w = tensor<16x16xf32>
!heads = tensor<1x4x2x8xf32>

// Heads are sliced from one reshape, and what used the queries early now follows the product.
// CHECK: graph.stack @q.stack [@q, @k, @v] : tensor<48x16xf32>
// CHECK-COUNT-3: graph.parameter {{.*}} {stacked}
// CHECK: %[[STACK:.+]] = graph.read @q.stack
// CHECK-NEXT: %[[ALL:.+]] = graph.matmul %arg0, %[[STACK]] {transpose_rhs}
// CHECK-NEXT: %[[HEADS:.+]] = graph.reshape %[[ALL]] {{.*}} -> tensor<1x4x6x8xf32>
// CHECK-NEXT: %[[Q:.+]] = graph.slice %[[HEADS]] axis 2 from 0
// CHECK-NEXT: %[[K:.+]] = graph.slice %[[HEADS]] axis 2 from 2
// CHECK-NEXT: %[[V:.+]] = graph.slice %[[HEADS]] axis 2 from 4
// CHECK-NEXT: %[[TURNED:.+]] = math.sin %[[Q]]
// CHECK-NEXT: graph.attention %[[TURNED]], %[[K]], %[[V]]

// BOUND: graph.stack @q.stack [@q, @k] :
// BOUND: graph.read @v
graph.parameter @q : !w normal 0.02
graph.parameter @k : !w normal 0.02
graph.parameter @v : !w normal 0.02
func.func @model(%x: !x) -> !heads {
  %wq = graph.read @q : !w
  %0 = graph.matmul %x, %wq {transpose_rhs} : (!x, !w) -> !x
  %q = graph.reshape %0 : (!x) -> !heads
  %turned = math.sin %q : !heads
  %wk = graph.read @k : !w
  %1 = graph.matmul %x, %wk {transpose_rhs} : (!x, !w) -> !x
  %k = graph.reshape %1 : (!x) -> !heads
  %wv = graph.read @v : !w
  %2 = graph.matmul %x, %wv {transpose_rhs} : (!x, !w) -> !x
  %v = graph.reshape %2 : (!x) -> !heads
  %y, %s = graph.attention %turned, %k, %v {scale = 1.0 : f32}
      : (!heads, !heads, !heads) -> (!heads, tensor<1x2x4xf32>)
  return %y : !heads
}

// -----

!x = tensor<4x32xf32>
!w = tensor<32x32xf32>
!b = tensor<32xf32>
!down = tensor<8x32xf32>
!up = tensor<32x8xf32>
!narrow = tensor<4x8xf32>

// Two layers with a bias and an adapter each take three matmuls.
// CHECK-LABEL: graph.stack @g.stack [@g, @u]
// CHECK: graph.stack @g.a.stack [@g.a, @u.a] : tensor<16x32xf32>
// CHECK: %[[BASE:.+]] = graph.matmul %arg0, {{.*}} -> tensor<4x64xf32>
// CHECK: graph.concat {{.*}} axis 1 {{.*}} -> tensor<1x64xf32>
// CHECK: %[[SUM:.+]] = arith.addf %[[BASE]]
// CHECK-NEXT: %[[BIASED:.+]] = graph.relax %[[SUM]]
// CHECK-NEXT: %[[DOWN:.+]] = graph.read @g.a.stack
// CHECK-NEXT: %[[NARROW:.+]] = graph.matmul %arg0, %[[DOWN]]
// CHECK-NEXT: %[[G:.+]] = graph.read @g.b
// CHECK-NEXT: %[[RIGHT:.+]] = arith.constant dense<0.0
// CHECK-NEXT: %[[TOP:.+]] = graph.concat %[[G]], %[[RIGHT]] axis 1
// CHECK-NEXT: %[[LEFT:.+]] = arith.constant dense<0.0
// CHECK-NEXT: %[[U:.+]] = graph.read @u.b
// CHECK-NEXT: %[[BOTTOM:.+]] = graph.concat %[[LEFT]], %[[U]] axis 1
// CHECK-NEXT: %[[UP:.+]] = graph.concat %[[TOP]], %[[BOTTOM]] axis 0
// CHECK-NEXT: graph.matmul %[[NARROW]], %[[UP]] plus %[[BIASED]] {alpha = 2.0
// CHECK-NOT: graph.matmul
graph.parameter @g : !w normal 0.02 {frozen}
graph.parameter @u : !w normal 0.02 {frozen}
graph.parameter @g.bias : !b constant 0.0 {frozen}
graph.parameter @u.bias : !b constant 0.0 {frozen}
graph.parameter @g.a : !down normal 0.02
graph.parameter @u.a : !down normal 0.02
graph.parameter @g.b : !up constant 0.0
graph.parameter @u.b : !up constant 0.0
func.func @model(%x: !x) -> !x {
  %g = graph.read @g : !w
  %0 = graph.matmul %x, %g {transpose_rhs} : (!x, !w) -> !x
  %ga = graph.read @g.a : !down
  %1 = graph.matmul %x, %ga {transpose_rhs} : (!x, !down) -> !narrow
  %gb = graph.read @g.b : !up
  %2 = graph.matmul %1, %gb plus %0 {alpha = 2.0 : f32, transpose_rhs} : (!narrow, !up, !x) -> !x
  %gbias = graph.read @g.bias : !b
  %3 = graph.broadcast %gbias : (!b) -> !x
  %gate = arith.addf %2, %3 : !x

  %u = graph.read @u : !w
  %4 = graph.matmul %x, %u {transpose_rhs} : (!x, !w) -> !x
  %ua = graph.read @u.a : !down
  %5 = graph.matmul %x, %ua {transpose_rhs} : (!x, !down) -> !narrow
  %ub = graph.read @u.b : !up
  %6 = graph.matmul %5, %ub plus %4 {alpha = 2.0 : f32, transpose_rhs} : (!narrow, !up, !x) -> !x
  %ubias = graph.read @u.bias : !b
  %7 = graph.broadcast %ubias : (!b) -> !x
  %up = arith.addf %6, %7 : !x

  %y = arith.mulf %gate, %up : !x
  return %y : !x
}

// -----

!x = tensor<4x16xf32>
!w = tensor<16x16xf32>

// Left apart: a weight that is used twice, one that gets no gradient, one that is frozen beside one
// that is not, and layers with heavy work between them.
// CHECK-NOT: graph.stack
// CHECK-LABEL: graph.parameter @tied
// CHECK-NOT: graph.stack
graph.parameter @tied : !w normal 0.02
graph.parameter @detached : !w normal 0.02
graph.parameter @frozen : !w normal 0.02 {frozen}
graph.parameter @early : !w normal 0.02
graph.parameter @late : !w normal 0.02
func.func @model(%x: !x) -> !x {
  %early = graph.read @early : !w
  %0 = graph.matmul %x, %early {transpose_rhs} : (!x, !w) -> !x
  %tied = graph.read @tied : !w
  %1 = graph.matmul %x, %tied {transpose_rhs} : (!x, !w) -> !x
  %detached = graph.read @detached : !w
  %2 = graph.matmul %x, %detached {transpose_rhs} : (!x, !w) -> !x
  %3 = graph.stop_gradient %2 : !x
  %frozen = graph.read @frozen : !w
  %4 = graph.matmul %x, %frozen {transpose_rhs} : (!x, !w) -> !x

  %again = graph.read @tied : !w
  %5 = graph.matmul %0, %again : (!x, !w) -> !x
  %late = graph.read @late : !w
  %6 = graph.matmul %x, %late {transpose_rhs} : (!x, !w) -> !x

  %7 = arith.mulf %1, %3 : !x
  %8 = arith.mulf %7, %4 : !x
  %9 = arith.mulf %8, %5 : !x
  %y = arith.mulf %9, %6 : !x
  return %y : !x
}
