// RUN: zerocc-opt %s --sched-streams | FileCheck %s

!m = memref<8x8xf32>

// CHECK-LABEL: func @compute_overlaps_until_it_needs_the_result
// CHECK: sched.clear
// CHECK-NEXT: %[[READY:.+]] = sched.record{{$}}
// CHECK-NEXT: sched.wait %[[READY]] {sched.stream = #sched.stream<collectives>}
// CHECK-NEXT: sched.collective all_reduce %[[X:.+]] to %[[Y:[0-9]+]] {{.*}} sched.stream = #sched.stream<collectives>
// CHECK-NEXT: %[[DONE:.+]] = sched.record {sched.stream = #sched.stream<collectives>}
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

// CHECK-LABEL: func @await_bounds_the_overlap
// CHECK: sched.collective {{.*}} {group_size = 2 : i64, sched.stream = #sched.stream<collectives>}
// CHECK-NEXT: %[[DONE:.+]] = sched.record
// CHECK-NEXT: sched.call
// CHECK-NEXT: sched.wait %[[DONE]]
// CHECK-NEXT: sched.call
func.func @await_bounds_the_overlap() {
  %x = sched.alloc other : !m
  %y = sched.alloc other : !m
  %z = sched.alloc other : !m
  sched.collective all_reduce %x to %y {group_size = 2} : !m to !m
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %z) : !m, !m, !m
  sched.await %y : !m
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %z) : !m, !m, !m
  return
}

// CHECK-LABEL: func @sum_follows_its_collective_on_one_event
// CHECK: sched.collective
// CHECK-NEXT: sched.sum {{.*}} {sched.stream = #sched.stream<collectives>}
// CHECK-NEXT: %[[DONE:.+]] = sched.record {sched.stream = #sched.stream<collectives>}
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

// Each hop waits only for the one before it, and the collective for none of them. Compute waits
// for the last hop, which covers the others.
// CHECK-LABEL: func @offload_runs_beside_collectives
// CHECK: sched.copy {{.*}}#sched.stream<copies_out>
// CHECK-NEXT: %[[OUT:.+]] = sched.record {{.*}}<copies_out>
// CHECK: sched.wait %[[OUT]] {{.*}}<host>
// CHECK-NEXT: sched.copy {{.*}}<host>
// CHECK-NEXT: %[[HOST:.+]] = sched.record {{.*}}<host>
// CHECK: sched.wait %[[HOST]] {{.*}}<copies_in>
// CHECK-NEXT: sched.copy {{.*}}<copies_in>
// CHECK-NEXT: %[[IN:.+]] = sched.record {{.*}}<copies_in>
// CHECK-NEXT: %[[REACHED:.+]] = sched.record{{$}}
// CHECK-NEXT: sched.wait %[[REACHED]] {{.*}}<collectives>
// CHECK-NEXT: sched.collective
// CHECK-NEXT: %[[REDUCED:.+]] = sched.record
// CHECK-NEXT: sched.wait %[[REDUCED]]{{$}}
// CHECK-NEXT: sched.wait %[[IN]]{{$}}
// CHECK-NEXT: return
func.func @offload_runs_beside_collectives() {
  %x = sched.alloc other : !m
  %y = sched.alloc other : !m
  %z = sched.alloc other : !m
  %near = sched.alloc other {host} : !m
  %far = sched.alloc other {host} : !m
  sched.copy %x, %near : !m, !m
  sched.copy %near, %far : !m, !m
  sched.copy %far, %y : !m, !m
  sched.collective all_reduce %x to %z {group_size = 2} : !m to !m
  return
}

// Once compute has waited for a transfer, its memory may go to the next, on whatever stream.
// CHECK-LABEL: func @a_transfer_follows_what_compute_has_awaited
// CHECK: sched.copy {{.*}}<copies_in>
// CHECK: sched.collective
// CHECK-NEXT: %[[REDUCED:.+]] = sched.record
// CHECK-NEXT: sched.wait %[[REDUCED]]{{$}}
// CHECK-NEXT: %[[REACHED:.+]] = sched.record{{$}}
// CHECK-NEXT: sched.wait %[[REACHED]] {{.*}}<copies_in>
// CHECK-NEXT: sched.copy
func.func @a_transfer_follows_what_compute_has_awaited() {
  %x = sched.alloc other : !m
  %y = sched.alloc other : !m
  %z = sched.alloc other : !m
  %near = sched.alloc other {host} : !m
  sched.copy %near, %z : !m, !m
  sched.collective all_reduce %x to %y {group_size = 2} : !m to !m
  sched.await %y : !m
  sched.copy %near, %z : !m, !m
  return
}
