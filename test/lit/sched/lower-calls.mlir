// RUN: zerocc-opt %s --split-input-file --sched-lower | FileCheck %s

// Options at their defaults are left out. The gradient keeps a float32 for each query.
// CHECK-LABEL: func @on_the_cpu
// CHECK: sched.call "attention" (query = %[[X:[^,]+]], key = %[[X]], value = %[[X]])
// CHECK-SAME: to (output = %[[OUT:.+]], log_sum_exp = %[[LSE:.+]]) options {causal, scale = 5.000000e-01 : f32} :
// CHECK: %[[SCRATCH:.+]] = sched.alloc other : memref<32xi8>
// CHECK-NEXT: sched.call "attention_grad" ({{.*}} output = %[[OUT]], log_sum_exp = %[[LSE]],
// CHECK-SAME: workspace %[[SCRATCH]]
// CHECK: sched.call "matmul" ({{.*}}) to (result = %{{[0-9]+}}) options {transpose_rhs} :
!heads = tensor<1x4x2x8xf32>
!statistics = tensor<1x2x4xf32>
zero.mesh [data 1] stage 0
func.func @on_the_cpu() {
  %x = graph.constant dense<1.0> : !heads
  %out, %lse = graph.attention %x, %x, %x {causal, scale = 0.5 : f32}
      : (!heads, !heads, !heads) -> (!heads, !statistics)
  %dq, %dk, %dv = graph.attention_grad %x, %x, %x, %out, %lse, %x {scale = 0.5 : f32}
      : (!heads, !heads, !heads, !heads, !statistics, !heads) -> (!heads, !heads, !heads)
  %0 = graph.matmul %x, %x {transpose_rhs} : (!heads, !heads) -> tensor<1x4x2x2xf32>
  return
}

// -----

// CHECK-LABEL: func @cublas_gets_a_workspace
// CHECK: %[[SCRATCH:.+]] = sched.alloc other : memref<{{[0-9]+}}xi8>
// CHECK-NEXT: sched.call "matmul" {{.*}} workspace %[[SCRATCH]]
!m = tensor<16x16xf32>
module attributes {zero.hardware = {target = "cuda"}} {
  zero.mesh [data 1] stage 0
  func.func @cublas_gets_a_workspace() {
    %x = graph.constant dense<1.0> : !m
    %0 = graph.matmul %x, %x : (!m, !m) -> !m
    return
  }
}
