// RUN: zerocc-opt %s --sched-slice-updates | FileCheck %s

!shard = memref<1280xf32>
!record = memref<512xi8>

// Five blocks make slices of one, one, one and two.
// CHECK-LABEL: func @streamed
// CHECK: %[[HOST:.+]] = sched.view %arg2[0] : memref<1280xf32> to memref<256xf32>
// CHECK-NEXT: %[[STAGED:.+]] = sched.view %0[0]
// CHECK-NEXT: sched.copy %[[HOST]], %[[STAGED]]
// CHECK-NEXT: %[[GRADIENT:.+]] = sched.view %arg0[0]
// CHECK-NEXT: sched.update sgd %[[GRADIENT]], %arg1, %arg1, %[[STAGED]] {after = 1024 : i64,
// CHECK: sched.update {{.*}} {after = 768 : i64, before = 256 : i64,
// CHECK: sched.update {{.*}} {after = 512 : i64, before = 512 : i64,
// CHECK: sched.view %arg2[3072] : memref<1280xf32> to memref<512xf32>
// CHECK: sched.update {{.*}} {before = 768 : i64,
// CHECK-NEXT: sched.copy %[[STAGED]], %[[HOST]]
// CHECK-COUNT-3: sched.copy
// CHECK-NEXT: return
func.func @streamed(%gradient: !shard, %record: !record, %master: !shard) {
  %staged = sched.alloc gathered : !shard
  sched.copy %master, %staged : !shard, !shard
  sched.update sgd %gradient, %record, %record, %staged {operandSegmentSizes = array<i32: 1, 1, 1, 1, 0, 0, 0, 0>}
      : !shard, !record, !record, !shard
  sched.copy %staged, %master : !shard, !shard
  return
}

// CHECK-LABEL: func @on_the_host
// CHECK: sched.copy %arg1, %{{.+}} : memref<512xi8>
// CHECK-NEXT: sched.view %arg0[0]
// CHECK-COUNT-4: sched.update {{.*}} sched.host}
// CHECK-NEXT: return
func.func @on_the_host(%gradient: !shard, %record: !record, %master: !shard) {
  %sent = sched.alloc gradients {host} : !shard
  sched.copy %gradient, %sent : !shard, !shard
  %copied = sched.alloc other {host} : !record
  sched.copy %record, %copied : !record, !record
  sched.update sgd %sent, %copied, %copied, %master
      {operandSegmentSizes = array<i32: 1, 1, 1, 1, 0, 0, 0, 0>, sched.host} : !shard, !record, !record, !shard
  return
}

// CHECK-LABEL: func @not_offloaded
// CHECK-NEXT: sched.update
// CHECK-NEXT: return
func.func @not_offloaded(%gradient: !shard, %record: !record, %master: !shard) {
  sched.update sgd %gradient, %record, %record, %master {operandSegmentSizes = array<i32: 1, 1, 1, 1, 0, 0, 0, 0>}
      : !shard, !record, !record, !shard
  return
}
