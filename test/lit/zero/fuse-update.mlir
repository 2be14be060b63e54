// RUN: zerocc-opt %s --zero-fuse-update --zero-verify | FileCheck %s
// RUN: zerocc-opt %s --zero-fuse-update="algorithm=lion decay-all" | FileCheck %s --check-prefix=LION
// RUN: not zerocc-opt %s --zero-fuse-update=algorithm=muon_apply 2>&1 | FileCheck %s --check-prefix=BAD

!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
!whole16 = !zero.flat<512 x bf16, data 2 replicated>
graph.parameter @a : tensor<16x16xbf16> normal 0.02 {boosted}
graph.parameter @bias : tensor<16xbf16> constant 0.0 {undecayed}
graph.parameter @c : tensor<16x16xf32> normal 0.02
zero.mesh [data 2] stage 2
zero.bucket @b [@a, @bias] at [0, 256] keep always {sharded} : !whole16
zero.state @b.master master of @b : !shard
zero.state @b.weights copy of @b : !whole16
zero.bucket @d [@c] at [0] keep always : !whole
zero.state @d.master master of @d : !whole

// One all-reduce decides for all buckets.
// CHECK-LABEL: func @step
// CHECK-NEXT: %[[OWN:.+]] = zero.statistics %[[G:.+]], %[[H:.+]] : (
// CHECK-NEXT: %[[ALL:.+]] = zero.all_reduce %[[OWN]]
// CHECK-NEXT: %[[DECISION:.+]] = zero.decide %[[ALL]] :
// The update also rounds the new master, from which the copy is gathered. The bias is not decayed.
// CHECK-NEXT: %[[MASTER:.+]] = zero.load @b.master
// CHECK-NEXT: %[[M:.+]] = zero.load @b.moment1
// CHECK-NEXT: %[[V:.+]] = zero.load @b.moment2
// CHECK-NEXT: %[[NEW:.+]]:4 = zero.update adamw %[[G]] to %[[MASTER]], %[[M]], %[[V]]
// CHECK-SAME: by %[[DECISION]] {boosted = array<i64: 0, 256>, undecayed = array<i64: 256, 512>}
// CHECK-NEXT: zero.store @b.master, %[[NEW]]#0
// CHECK-NEXT: zero.store @b.moment1, %[[NEW]]#1
// CHECK-NEXT: zero.store @b.moment2, %[[NEW]]#2
// CHECK-NEXT: %[[WHOLE:.+]] = zero.all_gather %[[NEW]]#3
// CHECK-NEXT: zero.store @b.weights, %[[WHOLE]]
// CHECK: :3 = zero.update adamw %[[H]] to {{.*}} by %[[DECISION]] :

// LION-NOT: moment2
// LION: zero.update lion %{{[^,]+}} to %{{[0-9]+}}, %{{[0-9]+}} by %{{[0-9]+}} {boosted = array<i64: 0, 256>} :

// BAD: error: 'muon_apply' is no value of 'algorithm'
func.func @step(%g: !shard, %h: !whole) {
  zero.apply @b, %g : !shard
  zero.apply @d, %h : !whole
  return
}

// CHECK-LABEL: func @eval
// CHECK-NEXT: %[[OWN:.+]] = zero.statistics {{ *}}: ()
// CHECK-NEXT: %[[ALL:.+]] = zero.all_reduce %[[OWN]]
// CHECK-NEXT: zero.decide %[[ALL]] {report_only}
// CHECK-NEXT: return
func.func @eval() {
  return
}
