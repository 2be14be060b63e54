// RUN: zerocc-opt %s | zerocc-opt | FileCheck %s
// RUN: zerocc-opt %s --mlir-print-op-generic | zerocc-opt | FileCheck %s

!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
!partial = !zero.flat<512 x f32, data 2 partial>
!pieces = !zero.flat<512 x f32, data 2 pieces>
!shard16 = !zero.flat<512 x bf16, data 2 sharded>
!owned = !zero.owned<tensor<16x16xf32> on 1>

graph.parameter @a : tensor<16x16xf32> normal 0.02
// CHECK: zero.mesh [data 2] stage 3
zero.mesh [data 2] stage 3
// CHECK: zero.bucket @b [@a] at [0] keep step {deferred, muon, sharded}
// CHECK-SAME: : !zero.flat<512 x f32, data 2 replicated>
zero.bucket @b [@a] at [0] keep step {deferred, muon, sharded} : !whole
// CHECK: zero.state @b.master master of @b : !zero.flat<512 x f32, data 2 sharded>
zero.state @b.master master of @b : !shard
// CHECK: zero.state @b.weights copy of @b : !zero.flat<512 x f16, data 2 replicated, data 4 sharded, host>
zero.state @b.weights copy of @b : !zero.flat<512 x f16, data 2 replicated, data 4 sharded, host>

// CHECK-LABEL: func @micro_batch
// CHECK-NEXT: %[[WHOLE:.+]] = zero.fetch @b
// CHECK-NEXT: %[[A:.+]] = zero.view %[[WHOLE]][0]
// CHECK-NEXT: %[[G:.+]] = zero.pack %[[A]] at [256]
// CHECK-NEXT: zero.contribute @b, %[[G]]
// CHECK-NEXT: zero.save @b, %[[WHOLE]]
func.func @micro_batch() {
  %whole = zero.fetch @b : !whole
  %a = zero.view %whole[0] : (!whole) -> tensor<16x16xf32>
  %g = zero.pack %a at [256] : (tensor<16x16xf32>) -> !partial
  zero.contribute @b, %g : !partial
  zero.save @b, %whole : !whole
  return
}

// CHECK-LABEL: func @collectives
// CHECK-NEXT: zero.all_reduce %[[G:.+]] : {{.*}} partial> -> {{.*}} replicated>
// CHECK-NEXT: %[[SHARD:.+]] = zero.reduce_scatter %[[G]] of @b : {{.*}} partial> -> {{.*}} sharded>
// CHECK-NEXT: %[[PIECES:.+]] = zero.all_to_all %[[G]] : {{.*}} partial> -> {{.*}} pieces>
// CHECK-NEXT: %[[SUM:.+]] = zero.sum %[[PIECES]] into %[[SHARD]]
// CHECK-NEXT: zero.all_gather %[[SUM]] : {{.*}} sharded> -> {{.*}} replicated>
// CHECK-NEXT: zero.apply @b, %[[SUM]]
func.func @collectives(%g: !partial) {
  %0 = zero.all_reduce %g : !partial -> !whole
  %shard = zero.reduce_scatter %g of @b : !partial -> !shard
  %pieces = zero.all_to_all %g : !partial -> !pieces
  %sum = zero.sum %pieces into %shard : (!pieces, !shard) -> !shard
  %1 = zero.all_gather %sum : !shard -> !whole
  zero.apply @b, %sum : !shard
  return
}

// CHECK-LABEL: func @update
// CHECK-NEXT: zero.statistics %[[G:.+]] : (
// CHECK-NEXT: %[[DECISION:.+]] = zero.decide %{{.+}} {report_only}
// CHECK-NEXT: %[[OLD:.+]] = zero.load @b.master
// CHECK-NEXT: %[[NEW:.+]]:2 = zero.update muon_apply %[[G]] to %[[OLD]] by %[[DECISION]]
// CHECK-SAME: {undecayed = array<i64: 0, 256>}
// CHECK-NEXT: zero.store @b.master, %[[NEW]]#0
func.func @update(%g: !shard, %all: !zero.flat<18 x i64, data 2 replicated>) {
  %own = zero.statistics %g : (!shard) -> !zero.flat<18 x i64, data 2 partial>
  %decision = zero.decide %all {report_only} : !zero.flat<18 x i64, data 2 replicated>
  %old = zero.load @b.master : !shard
  %new:2 = zero.update muon_apply %g to %old by %decision {undecayed = array<i64: 0, 256>}
      : !shard to !shard -> !shard, !shard16
  zero.store @b.master, %new#0 : !shard
  return
}

// CHECK-LABEL: func @owners
// CHECK-NEXT: %[[WHOLE:.+]] = zero.to_owners %[[G:.+]] at [0] of [@a]
// CHECK-SAME: -> !zero.owned<tensor<16x16xf32> on 1>
// CHECK-NEXT: %[[TURNED:.+]] = zero.orthogonalize %[[WHOLE]]
// CHECK-NEXT: %[[SAME:.+]] = zero.on_owner %[[TURNED]]
// CHECK-NEXT: ^bb0(%[[X:.+]]: tensor<16x16xf32>):
// CHECK-NEXT: zero.yield %[[X]]
// CHECK: zero.from_owners %[[SAME]] into %[[G]] [0] at [0] of [@a]
func.func @owners(%g: !shard) {
  %whole = zero.to_owners %g at [0] of [@a] : (!shard) -> !owned
  %turned = zero.orthogonalize %whole : !owned
  %same = zero.on_owner %turned : !owned {
  ^bb0(%x: tensor<16x16xf32>):
    zero.yield %x : tensor<16x16xf32>
  }
  %0 = zero.from_owners %same into %g [0] at [0] of [@a] : !owned into !shard -> !shard
  return
}
