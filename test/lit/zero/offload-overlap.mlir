// RUN: zerocc-opt %s --zero-fuse-update=algorithm=sgd --zero-offload | FileCheck %s

!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<7xf32> normal 0.02
graph.parameter @b : tensor<7xf32> normal 0.02
zero.mesh [data 2] stage 3
zero.bucket @first [@a] at [0] keep fetch state host {sharded, update_overlap = 1} : !whole
zero.state @first.master master of @first : !shard
zero.bucket @second [@b] at [0] keep fetch state host {sharded, update_overlap = 1} : !whole
zero.state @second.master master of @second : !shard

// The first write-back is awaited only once the second update has been issued.
// CHECK: zero.store @first.master, %[[MASTER:[0-9]+]]
// CHECK-NOT: zero.await
// CHECK: zero.store @first.moment1, %[[MOMENT:[0-9]+]]
// CHECK-NOT: zero.await
// CHECK: zero.store @second.moment1
// CHECK-NEXT: zero.await %[[MASTER]]
// CHECK-NEXT: zero.await %[[MOMENT]]
// CHECK-NEXT: return
func.func @step(%g: !shard, %h: !shard) {
  zero.apply @first, %g : !shard
  zero.apply @second, %h : !shard
  return
}
