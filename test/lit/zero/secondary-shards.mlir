// RUN: zerocc-opt %s --zero-secondary-shards | FileCheck %s

!whole = !zero.flat<1024 x f32, node 2 replicated, data 2 replicated>
!shard = !zero.flat<1024 x f32, node 2 sharded, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
graph.parameter @c : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded, secondary_group = 2} : !whole
zero.state @b.master master of @b : !shard
zero.bucket @plain [@c] at [0] keep fetch {sharded} : !whole
zero.state @plain.master master of @plain : !shard

// CHECK-LABEL: func @later_gathers_stay_within_the_group
// CHECK: %[[FIRST:.+]] = zero.all_gather
// CHECK-NEXT: %[[COPY:.+]] = zero.shard %[[FIRST]] {{.*}} -> !zero.flat<1024 x f32, node 2 replicated, data 2 sharded>
// CHECK-NEXT: zero.all_gather %[[COPY]]
// CHECK-NEXT: scf.for
// CHECK-NEXT: zero.all_gather %[[COPY]]
func.func @later_gathers_stay_within_the_group(%n: index) {
  %0 = zero.load @b.master : !shard
  %1 = zero.all_gather %0 of @b : !shard -> !whole
  %2 = zero.load @b.master : !shard
  %3 = zero.all_gather %2 of @b : !shard -> !whole
  scf.for %i = %n to %n step %n {
    %4 = zero.load @b.master : !shard
    %5 = zero.all_gather %4 of @b : !shard -> !whole
  }
  return
}

// CHECK-LABEL: func @a_store_ends_the_copy
// CHECK-NOT: zero.shard
// CHECK: return
func.func @a_store_ends_the_copy(%new: !shard) {
  %0 = zero.load @b.master : !shard
  %1 = zero.all_gather %0 of @b : !shard -> !whole
  zero.store @b.master, %new : !shard
  %2 = zero.load @b.master : !shard
  %3 = zero.all_gather %2 of @b : !shard -> !whole
  return
}

// CHECK-LABEL: func @a_copy_does_not_leave_its_loop
// CHECK-NOT: zero.shard
// CHECK: return
func.func @a_copy_does_not_leave_its_loop(%n: index) {
  scf.for %i = %n to %n step %n {
    %0 = zero.load @b.master : !shard
    %1 = zero.all_gather %0 of @b : !shard -> !whole
  }
  %2 = zero.load @b.master : !shard
  %3 = zero.all_gather %2 of @b : !shard -> !whole
  return
}

// CHECK-LABEL: func @other_buckets_are_left_alone
// CHECK-NOT: zero.shard
// CHECK: return
func.func @other_buckets_are_left_alone() {
  %0 = zero.load @plain.master : !shard
  %1 = zero.all_gather %0 of @plain : !shard -> !whole
  %2 = zero.load @plain.master : !shard
  %3 = zero.all_gather %2 of @plain : !shard -> !whole
  return
}
