// RUN: zerocc-opt %s --sched-streams | FileCheck %s

!m = memref<8x8xf32>

// CHECK-LABEL: func @compute_overlaps_until_it_needs_the_result
// CHECK: sched.clear
// CHECK-NEXT: %[[READY:.+]] = sched.record{{$}}
// CHECK-NEXT: sched.wait %[[READY]] {sched.stream = 1 : i64}
// CHECK-NEXT: sched.collective all_reduce %[[X:.+]] to %[[Y:[0-9]+]] {{.*}} sched.stream = 1
// CHECK-NEXT: %[[DONE:.+]] = sched.record {sched.stream = 1 : i64}
// CHECK-NEXT: sched.call "matmul" (lhs = %[[X]]
// CHECK-NEXT: sched.wait %[[DONE]]{{$}}
// CHECK-NEXT: sched.call "matmul" (lhs = %[[Y]]
func.func @compute_overlaps_until_it_needs_the_result() {
  %x = sched.alloc other : !m
  %y = sched.alloc other : !m
  %z = sched.alloc other : !m
  sched.clear %x : !m
  sched.collective all_reduce %x to %y {group_size = 2} : !m to !m
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %z) : !m, !m, !m
  sched.call "matmul" (lhs = %y, rhs = %y) to (result = %z) : !m, !m, !m
  return
}

// CHECK-LABEL: func @source_is_not_overwritten_in_flight
// CHECK: sched.collective
// CHECK-NEXT: %[[DONE:.+]] = sched.record
// CHECK-NEXT: sched.wait %[[DONE]]
// CHECK-NEXT: sched.clear
func.func @source_is_not_overwritten_in_flight() {
  %x = sched.alloc other : !m
  %y = sched.alloc other : !m
  sched.collective all_reduce %x to %y {group_size = 2} : !m to !m
  sched.clear %x : !m
  return
}

// CHECK-LABEL: func @lag_bounds_the_overlap
// CHECK: sched.collective {{.*}} {group_size = 2 : i64, sched.stream = 1 : i64}
// CHECK-NEXT: %[[DONE:.+]] = sched.record
// CHECK-NEXT: sched.call
// CHECK-NEXT: sched.wait %[[DONE]]
// CHECK-NEXT: sched.call
func.func @lag_bounds_the_overlap() {
  %x = sched.alloc other : !m
  %y = sched.alloc other : !m
  %z = sched.alloc other : !m
  sched.collective all_reduce %x to %y {group_size = 2, zero.lag = 1} : !m to !m
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %z) : !m, !m, !m
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %z) : !m, !m, !m
  return
}

// CHECK-LABEL: func @sum_follows_its_collective_on_one_event
// CHECK: sched.collective
// CHECK-NEXT: sched.sum {{.*}} {sched.stream = 1 : i64}
// CHECK-NEXT: %[[DONE:.+]] = sched.record {sched.stream = 1 : i64}
// CHECK-NEXT: sched.wait %[[DONE]]
// CHECK-NEXT: return
func.func @sum_follows_its_collective_on_one_event() {
  %x = sched.alloc other : !m
  %y = sched.alloc other : !m
  %z = sched.alloc other : !m
  sched.collective all_reduce %x to %y {group_size = 2} : !m to !m
  sched.sum %y, %z, %z : !m, !m, !m
  return
}

// CHECK-LABEL: func @streams_meet_around_each_trip
// CHECK: sched.collective
// CHECK-NEXT: %[[BEFORE:.+]] = sched.record
// CHECK-NEXT: sched.wait %[[BEFORE]]
// CHECK-NEXT: sched.loop
// CHECK: sched.collective
// CHECK-NEXT: %[[WITHIN:.+]] = sched.record
// CHECK-NEXT: sched.wait %[[WITHIN]]
// CHECK-NEXT: }
func.func @streams_meet_around_each_trip() {
  %x = sched.alloc other : !m
  %y = sched.alloc other : !m
  sched.collective all_reduce %x to %y {group_size = 2} : !m to !m
  sched.loop 2 {
    sched.collective all_reduce %x to %y {group_size = 2} : !m to !m
  }
  return
}
