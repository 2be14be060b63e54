// RUN: zerocc-opt %s --zero-fuse-update --zero-verify | FileCheck %s

!whole = !zero.flat<6144 x f32, data 2 replicated>
!shard = !zero.flat<6144 x f32, data 2 sharded>

graph.parameter @tiny : tensor<8x8xf32> normal 0.02
graph.parameter @large : tensor<64x64xf32> normal 0.02
graph.parameter @small : tensor<16x16xf32> normal 0.02
graph.parameter @medium : tensor<32x32xf32> normal 0.02
zero.mesh [data 2] stage 3
zero.bucket @b [@tiny, @large, @small, @medium] at [0, 256, 4352, 4608] keep fetch {muon, sharded}
    : !whole
zero.state @b.master master of @b : !shard

// Momentum advances on the shards, once the step is decided.
// CHECK-LABEL: func @step
// CHECK: %[[DECISION:.+]] = zero.decide
// CHECK: %[[MOMENTUM:.+]]:2 = zero.update muon_momentum {{.*}} by %[[DECISION]]

// The costliest matrices share the first round.
// CHECK: %[[WHOLE:.+]]:2 = zero.to_owners %[[MOMENTUM]]#1, %[[MOMENTUM]]#1 at [256, 4608]
// CHECK-SAME: of [@large, @medium] {{.*}}<64x64xf32> on 0>, {{.*}}<32x32xf32> on 1>
// CHECK-NEXT: %[[LARGE:.+]] = zero.orthogonalize %[[WHOLE]]#0
// CHECK-NEXT: %[[MEDIUM:.+]] = zero.orthogonalize %[[WHOLE]]#1
// CHECK-NEXT: %[[FIRST:.+]] = zero.from_owners %[[LARGE]], %[[MEDIUM]] into %[[MOMENTUM]]#1

// Rank 1 has done less, so it gets the costlier of the rest.
// CHECK-NEXT: zero.to_owners %[[FIRST]], %[[FIRST]] at [4352, 0]
// CHECK-SAME: of [@small, @tiny] {{.*}}<16x16xf32> on 1>, {{.*}}<8x8xf32> on 0>
// CHECK: %[[SECOND:.+]] = zero.from_owners {{.*}} into %[[FIRST]]

// CHECK-NEXT: %[[OLD:.+]] = zero.load @b.master
// CHECK-NEXT: %[[NEW:.+]] = zero.update muon_apply %[[SECOND]] to %[[OLD]] by %[[DECISION]]
// CHECK-NEXT: zero.store @b.master, %[[NEW]]
func.func @step(%g: !shard) {
  zero.apply @b, %g : !shard
  return
}
