// RUN: zerocc-opt %s --zero-partition | FileCheck %s

// Frozen weights have no master, a sharded float32 master needs no copy, and only the adapter is
// saved.
// CHECK: zero.bucket @base
// CHECK-NEXT: zero.state @base.frozen frozen of @base : !zero.flat<512 x bf16, data 2 sharded>
// CHECK-NEXT: zero.bucket @adapter
// CHECK-NEXT: zero.state @adapter.master
// CHECK-NEXT: func @step
// CHECK-LABEL: func @init
// CHECK-NEXT: return
// CHECK-LABEL: func @export
// CHECK-NEXT: %[[SHARD:.+]] = zero.load @adapter.master
// CHECK-NEXT: %[[WHOLE:.+]] = zero.all_gather %[[SHARD]]
// CHECK-NEXT: zero.save @adapter, %[[WHOLE]]
// CHECK-NEXT: return

!whole = !zero.flat<512 x f32, data 2 replicated>
!whole16 = !zero.flat<512 x bf16, data 2 replicated>
graph.parameter @w : tensor<16x16xbf16> normal 0.02 {frozen}
graph.parameter @a : tensor<16x16xf32> normal 0.02 {adapter}
zero.bucket @base [@w] at [0] keep fetch {sharded} : !whole16
zero.bucket @adapter [@a] at [0] keep fetch {sharded} : !whole

func.func @step() {
  return
}
