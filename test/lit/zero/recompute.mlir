// RUN: zerocc-opt %s --zero-recompute \
// RUN:   | FileCheck %s --implicit-check-not=zero.recompute

!t = tensor<4x4xf32>
graph.parameter @w : !t normal 0.02

// The copy reads the weight from the gather that was planned for it.
// CHECK-LABEL: func @later_ops_use_the_copy
// CHECK-SAME: (%[[X:.+]]: tensor
// CHECK-NEXT: %[[W:.+]] = graph.read @w {zero.fetch = 0 : i64
// CHECK-NEXT: %[[H:.+]] = graph.matmul %[[X]], %[[W]] :
// CHECK-NEXT: %[[Y:.+]] = graph.matmul %[[H]], %[[H]] :
// CHECK-NEXT: graph.phase backward
// CHECK-NEXT: %[[W2:.+]] = graph.read @w {zero.fetch = 1 : i64, zero.lead = 2 : i64}
// CHECK-NEXT: %[[H2:.+]] = graph.matmul %[[X]], %[[W2]] {zero.repeat}
// CHECK-NEXT: graph.matmul %[[H2]], %[[Y]] :
func.func @later_ops_use_the_copy(%x: !t) -> !t {
  %w = graph.read @w {zero.fetch = 0, zero.lead = 1, zero.repeat_fetch = 1, zero.repeat_lead = 2} : !t
  %h = graph.matmul %x, %w {zero.recompute = 2} : (!t, !t) -> !t
  %y = graph.matmul %h, %h : (!t, !t) -> !t
  graph.phase backward
  %d = graph.matmul %h, %y : (!t, !t) -> !t
  return %d : !t
}

// A view of a dropped result is made again too.
// CHECK-LABEL: func @copies_feed_each_other
// CHECK: graph.phase backward
// CHECK-NEXT: %[[A:.+]] = graph.matmul {{.*}} {zero.repeat}
// CHECK-NEXT: %[[B:.+]] = graph.matmul %[[A]], %{{.+}} {zero.repeat}
// CHECK-NEXT: %[[VIEW:.+]] = graph.reshape %[[B]]
// CHECK-NEXT: graph.matmul %[[VIEW]],
func.func @copies_feed_each_other(%x: !t) -> tensor<4x4xf32> {
  %a = graph.matmul %x, %x {zero.recompute = 3} : (!t, !t) -> !t
  %b = graph.matmul %a, %x {zero.recompute = 3} : (!t, !t) -> !t
  %view = graph.reshape %b : (!t) -> !t
  %y = graph.matmul %view, %x : (!t, !t) -> !t
  graph.phase backward
  %d = graph.matmul %view, %y : (!t, !t) -> !t
  return %d : !t
}
