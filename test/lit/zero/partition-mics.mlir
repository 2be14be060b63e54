// RUN: zerocc-opt %s --graph-build-step=accumulation=2 --zero-partition | FileCheck %s
// RUN: zerocc-opt %s --graph-build-step=accumulation=2 --zero-partition=reproducible \
// RUN:   | FileCheck %s --check-prefix=EXACT

// Each pair of ranks holds all the shards, and the pairs meet once a step.

// CHECK: zero.state @b.master master of @b : !zero.flat<1536 x f32, data 3 replicated, data 2 sharded>
// CHECK-LABEL: func @step
// CHECK: zero.all_gather {{.*}} : !zero.flat<1536 x f32, data 3 replicated, data 2 sharded> ->
// CHECK: zero.reduce_scatter {{.*}} -> !zero.flat<1536 x f32, data 3 partial, data 2 sharded>
// CHECK-NOT: zero.all_reduce
// CHECK: zero.reduce_scatter
// CHECK-NEXT: %[[OWN:.+]] = zero.sum
// CHECK-NEXT: %[[ALL:.+]] = zero.all_reduce %[[OWN]] {{.*}} -> !zero.flat<1536 x f32, data 3 replicated, data 2 sharded>
// CHECK: zero.apply @b, %[[ALL]]

// In a fixed order, all ranks add, and then each takes its group's shard.
// EXACT-COUNT-2: zero.all_to_all {{.*}} -> !zero.flat<1536 x f32, data 3 pieces, data 2 pieces>
// EXACT-NEXT: %[[TOTAL:.+]] = zero.sum
// EXACT-NEXT: %[[WHOLE:.+]] = zero.all_gather %[[TOTAL]]
// EXACT-NEXT: %[[SHARD:.+]] = zero.shard %[[WHOLE]] {{.*}} -> !zero.flat<1536 x f32, data 3 replicated, data 2 sharded>
// EXACT: zero.apply @b, %[[SHARD]]

!whole = !zero.flat<1536 x f32, data 3 replicated, data 2 replicated>
!partial = !zero.flat<1536 x f32, data 3 partial, data 2 partial>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded, shard_group = 2} : !whole

func.func @train(%seed: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %whole = zero.fetch @b : !whole
  %a = zero.view %whole[0] : (!whole) -> tensor<16x16xf32>
  %g = zero.pack %a at [0] : (tensor<16x16xf32>) -> !partial
  zero.contribute @b, %g : !partial
  return %seed, %seed : tensor<1xf32>, tensor<1xf32>
}
