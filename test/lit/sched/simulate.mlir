// RUN: zerocc-opt %s --split-input-file --sched-streams --sched-simulate | FileCheck %s

// At these rates a clear takes 1 s, a product 1 + 3 s, and the all-reduce 1 + 4 s.
// CHECK-LABEL: sched.prediction =
// CHECK-SAME: step = 1.000000e+01 : f64, exposed = 1.000000e+00 : f64, compute = 9.000000e+00
// CHECK-SAME: link = 4.000000e+00 : f64, flops = 2.048000e+03 : f64, peak = 2.000000e+03
// CHECK: sched.clear {{.*}}sched.time = array<f64: 0.000000e+00, 1.000000e+00>
// CHECK: sched.collective {{.*}}sched.time = array<f64: 1.000000e+00, 5.000000e+00>
// CHECK: sched.call {{.*}}sched.time = array<f64: 1.000000e+00, 4.000000e+00>
// CHECK-NEXT: sched.wait {{.*}}sched.time = array<f64: 5.000000e+00, 1.000000e+00>
// CHECK-NEXT: sched.call {{.*}}sched.time = array<f64: 6.000000e+00, 4.000000e+00>
!m = memref<8x8xf32>
module attributes {zero.hardware = {matmul_f32 = 1024.0, peak_f32 = 2000.0,
    memory_bandwidth = 256.0, intra_node_bandwidth = 64.0, intra_node_latency = 1.0}} {
  zero.mesh [data 2] stage 0
  func.func @step() {
    %x = sched.alloc other : !m
    %y = sched.alloc other : !m
    %z = sched.alloc other : !m
    sched.clear %x : !m
    sched.collective all_reduce %x to %y {group_size = 2} : !m to !m
    sched.call "matmul" (lhs = %x, rhs = %x) to (result = %z) : !m, !m, !m
    sched.call "matmul" (lhs = %y, rhs = %y) to (result = %z) : !m, !m, !m
    return
  }
}

// -----

// Every trip counts, and a repeated product takes time but is no useful work.
// CHECK-LABEL: sched.prediction =
// CHECK-SAME: step = 2.500000e+01 {{.*}} flops = 3.072000e+03
// CHECK: sched.loop
// CHECK-NEXT: sched.time = array<f64: 0.000000e+00, 4.000000e+00>
!m = memref<8x8xf32>
module attributes {zero.hardware = {matmul_f32 = 1024.0, memory_bandwidth = 256.0}} {
  zero.mesh [data 1] stage 0
  func.func @step() {
    %x = sched.alloc other : !m
    %y = sched.alloc other : !m
    sched.clear %x : !m
    sched.loop 3 {
      sched.call "matmul" (lhs = %x, rhs = %x) to (result = %y) : !m, !m, !m
      sched.call "matmul" (lhs = %x, rhs = %x) to (result = %y) {zero.repeat} : !m, !m, !m
    }
    return
  }
}

// -----

// Ranks do their own work side by side, so the busiest one sets the time.
// CHECK-LABEL: sched.prediction =
// CHECK-SAME: step = 2.000000e+00
!m = memref<8x8xf32>
module attributes {zero.hardware = {memory_bandwidth = 256.0}} {
  zero.mesh [data 2] stage 0
  func.func @step() {
    %x = sched.alloc other : !m
    sched.clear %x {sched.rank = 0} : !m
    sched.clear %x {sched.rank = 1} : !m
    sched.clear %x {sched.rank = 0} : !m
    return
  }
}
