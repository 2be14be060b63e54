// RUN: zerocc-opt %s --graph-build-step=accumulation=2 --zero-partition=reproducible \
// RUN:   | FileCheck %s

// Even at stage 0 and when deferred, each term goes to its shard's owner, who adds in float32.

// CHECK-LABEL: func @step
// CHECK: %[[TERM:.+]] = zero.pack
// CHECK-NEXT: %[[FIRST:.+]] = zero.all_to_all %[[TERM]] {{.*}} -> !zero.flat<512 x bf16, data 2 pieces>
// CHECK-NEXT: %[[TOTAL:.+]] = zero.sum %[[FIRST]] {{.*}} -> !zero.flat<512 x f32, data 2 sharded>
// CHECK: %[[LAST:.+]] = zero.all_to_all
// CHECK-NEXT: %[[SHARD:.+]] = zero.sum %[[LAST]] into %[[TOTAL]]
// CHECK-NEXT: %[[G:.+]] = zero.all_gather %[[SHARD]]
// CHECK: zero.apply @b, %[[G]] : !zero.flat<512 x f32, data 2 replicated>

!whole16 = !zero.flat<512 x bf16, data 2 replicated>
!partial16 = !zero.flat<512 x bf16, data 2 partial>
graph.parameter @a : tensor<16x16xbf16> normal 0.02
zero.bucket @b [@a] at [0] keep always {deferred} : !whole16

func.func @train(%seed: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %whole = zero.fetch @b : !whole16
  %a = zero.view %whole[0] : (!whole16) -> tensor<16x16xbf16>
  %g = zero.pack %a at [0] : (tensor<16x16xbf16>) -> !partial16
  zero.contribute @b, %g : !partial16
  return %seed, %seed : tensor<1xf32>, tensor<1xf32>
}
