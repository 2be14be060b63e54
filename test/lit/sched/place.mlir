// RUN: zerocc-opt %s --split-input-file --sched-place --sched-verify | FileCheck %s

!m = memref<8x8xf32>

// Constants come first, then other globals, then temporaries, each aligned.
// CHECK: sched.memory = #sched.memory<device = 1024, host = 256, disk = 0, live = 1024,
// CHECK-SAME: peak = {masters = 512 : i64, other = 512 : i64}>
// CHECK-NEXT: @master masters at 256
// CHECK-NEXT: @table other at 0
// CHECK-NEXT: @offloaded moments at 0
// CHECK: sched.alloc other at 768
sched.global @master masters : memref<65xf32>
sched.global @table other {data = dense<1.0> : tensor<1xf32>} : memref<1xf32>
sched.global @offloaded moments {host} : !m
func.func @globals_come_first() {
  %x = sched.alloc other : !m
  sched.clear %x : !m
  return
}

// -----

!m = memref<8x8xf32>

// CHECK-LABEL: sched.memory = #sched.memory<device = 512,
// CHECK-LABEL: func @dead_buffer_is_reused
// CHECK-NEXT: sched.alloc other at [[#FIRST:]]
// CHECK-NEXT: sched.alloc other at [[#256 - FIRST]]
// CHECK-NEXT: sched.alloc other at [[#FIRST]]
func.func @dead_buffer_is_reused() {
  %x = sched.alloc other : !m
  %y = sched.alloc other : !m
  %z = sched.alloc other : !m
  sched.clear %x : !m
  sched.copy %x, %y : !m, !m
  sched.copy %y, %z : !m, !m
  return
}

// -----

!m = memref<8x8xf32>

// CHECK-LABEL: sched.memory = #sched.memory<device = 768,
func.func @buffers_in_flight_live_until_the_wait() {
  %x = sched.alloc other : !m
  %y = sched.alloc other : !m
  %z = sched.alloc other : !m
  sched.clear %x : !m
  %ready = sched.record
  sched.wait %ready {sched.stream = #sched.stream<collectives>}
  sched.collective all_reduce %x to %y {group_size = 2, sched.stream = #sched.stream<collectives>} : !m to !m
  sched.clear %z : !m
  %done = sched.record {sched.stream = #sched.stream<collectives>}
  sched.wait %done
  return
}

// -----

!m = memref<8x8xf32>

// CHECK-LABEL: sched.memory = #sched.memory<device = 768,
func.func @outer_buffer_lives_through_every_trip() {
  %x = sched.alloc other : !m
  sched.clear %x : !m
  sched.loop 2 {
    %y = sched.alloc other : !m
    %z = sched.alloc other : !m
    sched.copy %x, %y : !m, !m
    sched.copy %y, %z : !m, !m
  }
  return
}

// -----

!m = memref<8x8xf32>

// CHECK-LABEL: sched.memory = #sched.memory<device = 256,
func.func @entry_points_share_the_arena() {
  %x = sched.alloc other : !m
  sched.clear %x : !m
  return
}
func.func @other() {
  %x = sched.alloc other : !m
  sched.clear %x : !m
  return
}
