// RUN: zerocc-opt %s --graph-build-step=accumulation=4 --zero-partition \
// RUN:   | FileCheck %s

// Stage 1: masters are sharded. Gradients add up on each rank and are reduced after the last.

// CHECK: zero.state @b.master master of @b : !zero.flat<512 x f32, data 2 sharded>
// CHECK-NEXT: zero.state @b.weights copy of @b : !zero.flat<512 x bf16, data 2 replicated>
// CHECK-LABEL: func @step
// CHECK: %[[FIRST:.+]] = zero.sum {{.*}} -> !zero.flat<512 x f32, data 2 partial>
// CHECK: %[[STEADY:.+]] = scf.for {{.*}} iter_args(%[[TOTAL:.+]] = %[[FIRST]])
// CHECK: %[[TERM:.+]] = zero.pack
// CHECK-NEXT: %[[NEXT:.+]] = zero.sum %[[TERM]] into %[[TOTAL]]
// CHECK: scf.yield %[[NEXT]]
// CHECK: %[[WIRE:.+]] = zero.sum %{{.+}} into %[[STEADY]] {{.*}} x bf16, data 2 partial>{{$}}
// CHECK-NEXT: %[[G:.+]] = zero.reduce_scatter %[[WIRE]]
// CHECK: zero.apply @b, %[[G]]

// The copy is rounded before it travels.
// CHECK-LABEL: func @init
// CHECK-NEXT: %[[MASTER:.+]] = zero.load @b.master
// CHECK-NEXT: %[[ROUNDED:.+]] = zero.sum %[[MASTER]] {{.*}} -> !zero.flat<512 x bf16, data 2 sharded>
// CHECK-NEXT: %[[WHOLE:.+]] = zero.all_gather %[[ROUNDED]]
// CHECK-NEXT: zero.store @b.weights, %[[WHOLE]]

!whole16 = !zero.flat<512 x bf16, data 2 replicated>
!partial16 = !zero.flat<512 x bf16, data 2 partial>
graph.parameter @a : tensor<16x16xbf16> normal 0.02
zero.bucket @b [@a] at [0] keep always {deferred, sharded} : !whole16

func.func @train(%seed: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %whole = zero.fetch @b : !whole16
  %a = zero.view %whole[0] : (!whole16) -> tensor<16x16xbf16>
  %g = zero.pack %a at [0] : (tensor<16x16xbf16>) -> !partial16
  zero.contribute @b, %g : !partial16
  return %seed, %seed : tensor<1xf32>, tensor<1xf32>
}
