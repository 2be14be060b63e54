// RUN: zerocc-opt %s --graph-autocast="type=bf16 gradient-type=bf16" | FileCheck %s
// RUN: zerocc-opt %s --graph-autocast="type=bf16 gradient-type=f32" | FileCheck %s --check-prefix=WIRE
// RUN: not zerocc-opt %s --graph-autocast=type=f8 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: error: 'f8' is no value of 'type'. The training type: f32, bf16 or f16

// CHECK: graph.parameter @w : tensor<4x4xbf16>
graph.parameter @w : tensor<4x4xf32> normal 0.02

// CHECK-LABEL: func @matmuls_narrow_and_statistics_do_not
// CHECK-SAME: (%[[X:.+]]: tensor<4x4xf32>)
// CHECK-NEXT: %[[W:.+]] = graph.read @w : tensor<4x4xbf16>
// CHECK-NEXT: %[[NARROW:.+]] = arith.truncf %[[X]]
// CHECK-NEXT: %[[H:.+]] = graph.matmul %[[NARROW]], %[[W]] {{.*}} -> tensor<4x4xbf16>
// CHECK-NEXT: %[[WIDE:.+]] = arith.extf %[[H]]
// CHECK-NEXT: graph.reduce sum %[[WIDE]] {{.*}} -> tensor<4x1xf32>
func.func @matmuls_narrow_and_statistics_do_not(%x: tensor<4x4xf32>) -> tensor<4x1xf32> {
  %w = graph.read @w : tensor<4x4xf32>
  %h = graph.matmul %x, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %y = graph.reduce sum %h axis 1 : (tensor<4x4xf32>) -> tensor<4x1xf32>
  return %y : tensor<4x1xf32>
}

// CHECK-LABEL: func @relaxed_value_is_rounded
// CHECK-NEXT: %[[NARROW:.+]] = arith.truncf {{.*}} to tensor<4xbf16>
// CHECK-NEXT: %[[WIDE:.+]] = arith.extf %[[NARROW]]
// CHECK-NEXT: return %[[WIDE]]
func.func @relaxed_value_is_rounded(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = graph.relax %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func @lookup_comes_before_widening
// CHECK-NEXT: %[[W:.+]] = graph.read @w
// CHECK-NEXT: %[[ROWS:.+]] = graph.gather %[[W]]
// CHECK-NEXT: arith.extf %[[ROWS]]
func.func @lookup_comes_before_widening(%at: tensor<2xi32>) -> tensor<2x4xf32> {
  %w = graph.read @w : tensor<4x4xf32>
  %y = graph.gather %w, %at : (tensor<4x4xf32>, tensor<2xi32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: func @gradient_is_rounded_once
// CHECK: %[[FIRST:.+]] = graph.matmul {{.*}} : (tensor<4x4xbf16>, tensor<4x4xbf16>) -> tensor<4x4xf32>
// CHECK-NEXT: %[[BOTH:.+]] = graph.matmul {{.*}} plus %[[FIRST]] {{.*}} -> tensor<4x4xf32>
// CHECK-NEXT: %[[ROUNDED:.+]] = arith.truncf %[[BOTH]]
// CHECK-NEXT: graph.gradient @w, %[[ROUNDED]]
func.func @gradient_is_rounded_once(%x: tensor<4x4xf32>) {
  %first = graph.matmul %x, %x : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %both = graph.matmul %x, %x plus %first
      : (tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  graph.gradient @w, %both : tensor<4x4xf32>
  return
}

// CHECK-LABEL: func @matmul_writes_a_gradient_in_the_wire_type
// CHECK: %[[G:.+]] = graph.matmul {{.*}} -> tensor<4x4xbf16>
// CHECK-NEXT: graph.gradient @w, %[[G]]
// WIRE-LABEL: func @matmul_writes_a_gradient_in_the_wire_type
// WIRE: %[[G:.+]] = graph.matmul {{.*}} : (tensor<4x4xbf16>, tensor<4x4xbf16>) -> tensor<4x4xf32>
// WIRE-NEXT: graph.gradient @w, %[[G]]
func.func @matmul_writes_a_gradient_in_the_wire_type(%x: tensor<4x4xf32>) {
  %g = graph.matmul %x, %x : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  graph.gradient @w, %g : tensor<4x4xf32>
  return
}

// A parameter of concatenated weights gets a slice of their gradient.
// WIRE-LABEL: func @slice_of_a_gradient_stays_wide
// WIRE: %[[BOTH:.+]] = graph.matmul {{.*}} -> tensor<8x4xf32>
// WIRE-NEXT: %[[G:.+]] = graph.slice %[[BOTH]]
// WIRE-NEXT: graph.gradient @w, %[[G]]
func.func @slice_of_a_gradient_stays_wide(%x: tensor<8x4xf32>, %y: tensor<4x4xf32>) {
  %both = graph.matmul %x, %y : (tensor<8x4xf32>, tensor<4x4xf32>) -> tensor<8x4xf32>
  %g = graph.slice %both axis 0 from 4 : (tensor<8x4xf32>) -> tensor<4x4xf32>
  graph.gradient @w, %g : tensor<4x4xf32>
  return
}

!heads = tensor<1x4x1x8xf32>
graph.parameter @prefix : !heads normal 0.02

// CHECK-LABEL: func @attention_may_give_a_gradient_directly
// CHECK-SAME: %[[LSE:arg[0-9]+]]: tensor<1x1x4xf32>)
// CHECK-NEXT: %[[X:.+]] = arith.truncf
// CHECK-NEXT: %[[DK:d_key]], %{{.+}} = graph.attention_grad %[[X]], %[[X]], %[[X]], %[[X]], %[[LSE]], %[[X]]
// CHECK-NEXT: graph.gradient @prefix, %[[DK]] : tensor<1x4x1x8xbf16>
func.func @attention_may_give_a_gradient_directly(%x: !heads, %lse: tensor<1x1x4xf32>) {
  %dq, %dk, %dv = graph.attention_grad %x, %x, %x, %x, %lse, %x {scale = 1.0 : f32}
      : (!heads, !heads, !heads, !heads, tensor<1x1x4xf32>, !heads) -> (!heads, !heads, !heads)
  graph.gradient @prefix, %dk : !heads
  return
}
