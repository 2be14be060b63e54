// RUN: zerocc-opt %s --zero-fuse-update | FileCheck %s
// RUN: zerocc-opt %s --zero-fuse-update=reproducible | FileCheck %s --check-prefix=SINGLE

!whole = !zero.flat<17408 x f32, data 2 replicated>
!shard = !zero.flat<17408 x f32, data 2 sharded>

graph.parameter @large : tensor<128x128xf32> normal 0.02
graph.parameter @a : tensor<16x16xf32> normal 0.02
graph.parameter @b : tensor<16x16xf32> normal 0.02
graph.parameter @c : tensor<16x16xf32> normal 0.02
graph.parameter @d : tensor<16x16xf32> normal 0.02
zero.mesh [data 2] stage 3
zero.bucket @all [@a, @b, @large, @c, @d] at [0, 256, 512, 16896, 17152] keep fetch {muon, sharded}
    : !whole
zero.state @all.master master of @all : !shard

// Four small matrices make a batch for each of the two ranks.
// CHECK: zero.to_owners {{.*}} of [@large, @a, @b] {{.*}}<128x128xf32> on 0>, {{.*}}<2x16x16xf32> on 1>
// CHECK: zero.to_owners {{.*}} at [16896, 17152] of [@c, @d] {{.*}}<2x16x16xf32> on 1>
// SINGLE-NOT: <2x16x16xf32>
func.func @step(%g: !shard) {
  zero.apply @all, %g : !shard
  return
}
