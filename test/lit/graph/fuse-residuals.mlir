// RUN: zerocc-opt %s --graph-fuse-residuals | FileCheck %s

!m = tensor<4x4xf32>

// CHECK-LABEL: func @the_stream_becomes_the_addend
// CHECK-NEXT: %[[STREAM:.+]] = graph.relax %arg0
// CHECK-NEXT: %[[SUM:.+]] = graph.matmul %arg1, %arg1 plus %[[STREAM]]
// CHECK-NEXT: graph.relax %[[SUM]]
func.func @the_stream_becomes_the_addend(%x: !m, %h: !m) -> !m {
  %branch = graph.matmul %h, %h : (!m, !m) -> !m
  %stream = graph.relax %x : !m
  %sum = arith.addf %branch, %stream : !m
  %y = graph.relax %sum : !m
  return %y : !m
}

// CHECK-LABEL: func @an_adapter_is_added_before_the_stream
// CHECK: arith.addf
func.func @an_adapter_is_added_before_the_stream(%x: !m, %h: !m) -> !m {
  %stream = graph.relax %x : !m
  %branch = graph.matmul %h, %h plus %h : (!m, !m, !m) -> !m
  %sum = arith.addf %stream, %branch : !m
  %y = graph.relax %sum : !m
  return %y : !m
}

// CHECK-LABEL: func @a_sum_that_must_stay_float32_is_left
// CHECK: arith.addf
func.func @a_sum_that_must_stay_float32_is_left(%x: !m, %h: !m) -> !m {
  %stream = graph.relax %x : !m
  %branch = graph.matmul %h, %h : (!m, !m) -> !m
  %sum = arith.addf %stream, %branch : !m
  return %sum : !m
}
