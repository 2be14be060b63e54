// RUN: zerocc-opt %s --graph-build-step=accumulation=2 --zero-partition \
// RUN:   | FileCheck %s

// Stage 0: everything is replicated, and the gradient is all-reduced once.

// CHECK: zero.state @b.master master of @b : !zero.flat<512 x f32, data 2 replicated>
// CHECK-NEXT: zero.state @b.weights copy of @b : !zero.flat<512 x bf16, data 2 replicated>
// CHECK-LABEL: func @step
// CHECK: %[[WHOLE:.+]] = zero.load @b.weights
// CHECK-NEXT: zero.view %[[WHOLE]]
// CHECK-NEXT: %[[FIRST:.+]] = zero.pack
// CHECK-NEXT: %[[TOTAL:.+]] = zero.sum %[[FIRST]] {{.*}} -> !zero.flat<512 x f32, data 2 partial>
// CHECK: %[[LAST:.+]] = zero.pack
// CHECK-NEXT: %[[WIRE:.+]] = zero.sum %[[LAST]] into %[[TOTAL]] {{.*}} x bf16, data 2 partial>{{$}}
// CHECK-NEXT: %[[G:.+]] = zero.all_reduce %[[WIRE]] of @b
// CHECK: graph.phase update
// CHECK-NEXT: zero.apply @b, %[[G]]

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
