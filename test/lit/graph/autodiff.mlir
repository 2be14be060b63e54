// RUN: zerocc-opt %s --split-input-file --graph-autodiff | FileCheck %s

// Each gradient is handed over as soon as it is whole: the last layer's first.
// CHECK-LABEL: func @train
// CHECK-SAME: (%[[X:.+]]: tensor<4x4xf32>, %{{.+}}: tensor<4xi32>, %[[SEED:.+]]: tensor<1xf32>)
// CHECK-NEXT: graph.phase forward
// CHECK: %[[V:.+]] = graph.read @v
// CHECK: %[[H:.+]] = graph.matmul %[[X]]
// CHECK: graph.phase backward
// CHECK: graph.broadcast %[[SEED]]
// CHECK: %[[DH:.+]] = graph.matmul %[[G:.+]], %[[V]] {transpose_rhs}
// CHECK-NEXT: %[[DV:.+]] = graph.matmul %[[H]], %[[G]] {transpose_lhs}
// CHECK-NEXT: graph.gradient @v, %[[DV]]
// CHECK-NEXT: %[[DW:.+]] = graph.matmul %[[X]], %[[DH]] {transpose_lhs}
// CHECK-NEXT: graph.gradient @w, %[[DW]]
// CHECK-NEXT: return
// CHECK-LABEL: func @infer
// CHECK-NOT: graph.gradient
// CHECK: return
graph.parameter @w : tensor<4x4xf32> normal 0.02
graph.parameter @v : tensor<4x4xf32> normal 0.02
func.func @model(%x: tensor<4x4xf32>, %t: tensor<4xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : tensor<4x4xf32>
  %v = graph.read @v : tensor<4x4xf32>
  %h = graph.matmul %x, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %y = graph.matmul %h, %v : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %sum, %count = graph.cross_entropy %y, %t : tensor<4x4xf32>, tensor<4xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// The parts of a tied parameter's gradient are added in place.
// CHECK-LABEL: func @train
// CHECK: graph.phase backward
// CHECK: %[[DH:.+]] = graph.matmul
// CHECK-NEXT: %[[HEAD:.+]] = graph.matmul
// CHECK-NEXT: %[[BOTH:.+]] = graph.lookup_grad %{{.+}}, %[[DH]] plus %[[HEAD]]
// CHECK-NEXT: graph.gradient @w, %[[BOTH]]
// CHECK-NEXT: return
graph.parameter @w : tensor<4x4xf32> normal 0.02
func.func @model(%t: tensor<4xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : tensor<4x4xf32>
  %h = graph.gather %w, %t : (tensor<4x4xf32>, tensor<4xi32>) -> tensor<4x4xf32>
  %again = graph.read @w : tensor<4x4xf32>
  %y = graph.matmul %h, %again : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %sum, %count = graph.cross_entropy %y, %t : tensor<4x4xf32>, tensor<4xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// Two parameters share a gradient. Adding a further part to one leaves the other's alone.
// CHECK-LABEL: func @train
// CHECK: graph.phase backward
// CHECK: graph.gradient @v, %[[SHARED:.+]] :
// CHECK-NEXT: %[[DW:.+]] = graph.matmul %{{.+}}, %[[SHARED]] plus %[[SHARED]]
// CHECK-NEXT: graph.gradient @w, %[[DW]]
graph.parameter @w : tensor<4x4xf32> normal 0.02
graph.parameter @v : tensor<4x4xf32> normal 0.02
func.func @model(%x: tensor<4x4xf32>, %t: tensor<4xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : tensor<4x4xf32>
  %v = graph.read @v : tensor<4x4xf32>
  %h = graph.matmul %x, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %both = arith.addf %w, %v : tensor<4x4xf32>
  %y = arith.addf %h, %both : tensor<4x4xf32>
  %sum, %count = graph.cross_entropy %y, %t : tensor<4x4xf32>, tensor<4xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// A parameter that the loss does not depend on is frozen.
// CHECK-LABEL: graph.parameter @unused {{.*}} {frozen}
// CHECK-NEXT: graph.parameter @v {{.*}} {frozen}
// CHECK-NEXT: graph.parameter @w : tensor<4x4xf32> normal 2.000000e-02{{$}}
// CHECK-LABEL: func @train
// CHECK-NOT: graph.gradient
// CHECK: graph.gradient @w
// CHECK-NEXT: return
graph.parameter @unused : tensor<4x4xf32> normal 0.02
graph.parameter @v : tensor<4x4xf32> normal 0.02
graph.parameter @w : tensor<4x4xf32> normal 0.02
func.func @model(%t: tensor<4xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : tensor<4x4xf32>
  %v = graph.read @v : tensor<4x4xf32>
  %fixed = graph.stop_gradient %v : tensor<4x4xf32>
  %y = arith.mulf %w, %fixed : tensor<4x4xf32>
  %sum, %count = graph.cross_entropy %y, %t : tensor<4x4xf32>, tensor<4xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// A slice's gradient is padded with zeros.
// CHECK-LABEL: func @train
// CHECK: graph.phase backward
// CHECK: %[[BEFORE:.+]] = arith.constant dense<0.000000e+00> : tensor<1x4xf32>
// CHECK-NEXT: %[[AFTER:.+]] = arith.constant dense<0.000000e+00> : tensor<2x4xf32>
// CHECK-NEXT: %[[G:.+]] = graph.concat %[[BEFORE]], %{{.+}}, %[[AFTER]] axis 0
// CHECK-NEXT: graph.gradient @sliced, %[[G]]
graph.parameter @sliced : tensor<7x4xf32> normal 0.02
func.func @model(%t: tensor<4xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @sliced : tensor<7x4xf32>
  %y = graph.slice %w axis 0 from 1 : (tensor<7x4xf32>) -> tensor<4x4xf32>
  %sum, %count = graph.cross_entropy %y, %t : tensor<4x4xf32>, tensor<4xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// Each dropout has its own salt, which its derivative repeats. Evaluation drops nothing.
// CHECK-LABEL: func @train
// CHECK: graph.dropout {{.*}} salt = 1
// CHECK: graph.dropout {{.*}} salt = 2
// CHECK: graph.phase backward
// CHECK: %[[G:.+]] = graph.dropout {{.*}} salt = 2
// CHECK-NEXT: graph.dropout %[[G]], {{.*}} salt = 1
// CHECK-LABEL: func @infer
// CHECK: %[[W:.+]] = graph.read @w
// CHECK-NEXT: graph.cross_entropy %[[W]]
graph.parameter @w : tensor<4x4xf32> normal 0.02
func.func @model(%t: tensor<4xi32>, %keys: tensor<4x2xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : tensor<4x4xf32>
  %h = graph.dropout %w, %keys {rate = 0.5 : f32}
      : (tensor<4x4xf32>, tensor<4x2xi32>) -> tensor<4x4xf32>
  %y = graph.dropout %h, %keys {rate = 0.5 : f32}
      : (tensor<4x4xf32>, tensor<4x2xi32>) -> tensor<4x4xf32>
  %sum, %count = graph.cross_entropy %y, %t : tensor<4x4xf32>, tensor<4xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// The derivatives of fused losses also give their sums, so no logits are computed twice.
// CHECK-LABEL: func @train
// CHECK-NOT: graph.linear_cross_entropy
// CHECK: graph.gradient @w
// CHECK-NEXT: %[[SUM:.+]] = arith.addf
// CHECK-NEXT: return %[[SUM]]
graph.parameter @w : tensor<4x4xf32> normal 0.02
func.func @model(%x: tensor<4x4xf32>, %t: tensor<4xi32>, %count: tensor<1xf32>)
    -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : tensor<4x4xf32>
  %a = graph.linear_cross_entropy %x, %w, %t chunk 4
      : tensor<4x4xf32>, tensor<4x4xf32>, tensor<4xi32>
  %b = graph.linear_cross_entropy %x, %w, %t chunk 2
      : tensor<4x4xf32>, tensor<4x4xf32>, tensor<4xi32>
  %sum = arith.addf %a, %b : tensor<1xf32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// The backward pass of a nonlinear function of the loss needs the loss first.
// CHECK-LABEL: func @train
// CHECK-SAME: %[[SEED:arg[0-9]+]]: tensor<1xf32>)
// CHECK: %[[LOSS:.+]] = graph.linear_cross_entropy
// CHECK: graph.phase backward
// CHECK-NEXT: arith.divf %[[SEED]], %[[LOSS]]
graph.parameter @w : tensor<4x4xf32> normal 0.02
func.func @model(%x: tensor<4x4xf32>, %t: tensor<4xi32>, %count: tensor<1xf32>)
    -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : tensor<4x4xf32>
  %loss = graph.linear_cross_entropy %x, %w, %t chunk 4
      : tensor<4x4xf32>, tensor<4x4xf32>, tensor<4xi32>
  %sum = math.log %loss : tensor<1xf32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}

// -----

// Each row gathers its gradients from the windows that read it.
// CHECK-LABEL: func @train
// CHECK-SAME: %[[READERS:[^:]+]]: tensor<3x2xi32>
// CHECK: graph.phase backward
// CHECK-NOT: graph.scatter_add
// CHECK: %[[TERMS:.+]] = graph.gather %{{.+}}, %[[READERS]]
// CHECK-NEXT: graph.reduce sum %[[TERMS]] axis 1
graph.parameter @w : tensor<3x8xf32> normal 0.02
func.func @model(%readers: tensor<3x2xi32>, %at: tensor<4xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : tensor<3x8xf32>
  %y = graph.windows %w, %at, %readers
      : (tensor<3x8xf32>, tensor<4xi32>, tensor<3x2xi32>) -> tensor<4x8xf32>
  %sum, %count = graph.cross_entropy %y, %at : tensor<4x8xf32>, tensor<4xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}
