// RUN: zerocc-opt %s --zero-fuse-update=algorithm=lion --zero-offload | FileCheck %s

!whole = !zero.flat<512 x bf16, data 2 replicated>
!shard16 = !zero.flat<512 x bf16, data 2 sharded>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xbf16> normal 0.02
graph.parameter @c : tensor<16x16xbf16> normal 0.02
zero.mesh [data 2] stage 3

// CHECK-DAG: zero.state @far.master master of @far : !zero.flat<512 x f32, data 2 sharded, disk>
// CHECK-DAG: zero.state @far.moment1 moment of @far : !zero.flat<512 x f32, data 2 sharded, disk>
// CHECK-DAG: zero.state @far.weights copy of @far : !zero.flat<512 x bf16, data 2 sharded>
zero.bucket @far [@a] at [0] keep fetch state disk {sharded} : !whole
zero.state @far.master master of @far : !shard
zero.state @far.weights copy of @far : !shard16
// CHECK-DAG: zero.state @near.weights copy of @near : !zero.flat<512 x bf16, data 2 sharded, host>
zero.bucket @near [@c] at [0] keep fetch state host weights host {sharded, host_update} : !whole
zero.state @near.master master of @near : !shard
zero.state @near.weights copy of @near : !shard16

// CHECK-LABEL: func @step
// CHECK-SAME: %[[G:[^:]+]]: {{.*}}, %[[H:[^:]+]]:
// CHECK-NEXT: %[[STORED:.+]] = zero.load @near.weights
// CHECK-NEXT: %[[SHARD:.+]] = zero.move %[[STORED]]
// CHECK-NEXT: zero.all_gather %[[SHARD]]

// State on the disk streams through the host to the device, and back.
// CHECK: %[[DISK:.+]] = zero.load @far.master
// CHECK-NEXT: %[[HOST:.+]] = zero.move %[[DISK]] {{.*}} -> !zero.flat<512 x f32, data 2 sharded, host>
// CHECK-NEXT: %[[DEVICE:.+]] = zero.move %[[HOST]] {{.*}} -> !zero.flat<512 x f32, data 2 sharded>
// CHECK: %[[NEW:.+]]:3 = zero.update lion %[[G]] to %[[DEVICE]]
// CHECK-NEXT: %[[HOST:.+]] = zero.move %[[NEW]]#0
// CHECK-NEXT: %[[DISK:.+]] = zero.move %[[HOST]]
// CHECK-NEXT: zero.store @far.master, %[[DISK]]
// CHECK: zero.store @far.weights, %[[NEW]]#2
// CHECK-NEXT: zero.await %[[DISK]]
// CHECK-COUNT-2: zero.await

// On the host, only the gradient moves.
// CHECK-NEXT: %[[MASTER:.+]] = zero.load @near.master
// CHECK-NEXT: %[[MOMENT:.+]] = zero.load @near.moment1
// CHECK-NEXT: %[[MOVED:.+]] = zero.move %[[H]]
// CHECK-NEXT: %[[NEW:.+]]:3 = zero.update lion %[[MOVED]] to %[[MASTER]], %[[MOMENT]]
// CHECK-NEXT: zero.store @near.master, %[[NEW]]#0
// CHECK-NEXT: zero.store @near.moment1, %[[NEW]]#1
// CHECK-NEXT: zero.store @near.weights, %[[NEW]]#2
// CHECK-COUNT-3: zero.await
// CHECK-NEXT: return
func.func @step(%g: !shard, %h: !shard) {
  %shard = zero.load @near.weights : !shard16
  %whole = zero.all_gather %shard of @near : !shard16 -> !whole
  zero.save @near, %whole : !whole
  zero.apply @far, %g : !shard
  zero.apply @near, %h : !shard
  return
}
