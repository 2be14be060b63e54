// RUN: zerocc-opt %s --graph-build-step=accumulation=2 --zero-partition \
// RUN:   | FileCheck %s
// RUN: zerocc-opt %s --graph-build-step=accumulation=2 --zero-partition=accumulation-type=bf16 \
// RUN:   | FileCheck %s --check-prefix=NARROW
// RUN: zerocc-opt %s --graph-build-step=accumulation=1 --zero-partition \
// RUN:   | FileCheck %s --check-prefix=ONE

// Stage 2: each micro-batch is reduced, and only shards add up.

// CHECK-LABEL: func @step
// CHECK-NOT: zero.all_gather
// CHECK: %[[FIRST:.+]] = zero.reduce_scatter {{.*}} -> !zero.flat<512 x bf16, data 2 sharded>
// CHECK-NEXT: %[[TOTAL:.+]] = zero.sum %[[FIRST]] {{.*}} -> !zero.flat<512 x f32, data 2 sharded>
// CHECK-NEXT: %[[AWAITED:.+]] = zero.await %[[TOTAL]]
// CHECK-NOT: zero.all_gather
// CHECK: %[[LAST:.+]] = zero.reduce_scatter
// CHECK-NEXT: %[[SUM:.+]] = zero.sum %[[LAST]] into %[[AWAITED]]
// CHECK-NEXT: %[[G:.+]] = zero.await %[[SUM]]
// CHECK: zero.apply @b, %[[G]]

// NARROW: zero.apply @b, %{{.+}} : !zero.flat<512 x bf16, data 2 sharded>

// A single micro-batch needs no accumulator.
// ONE: %[[G:.+]] = zero.reduce_scatter
// ONE-NOT: zero.sum
// ONE-NEXT: %[[REDUCED:.+]] = zero.await %[[G]]
// ONE: zero.apply @b, %[[REDUCED]]

!whole16 = !zero.flat<512 x bf16, data 2 replicated>
!partial16 = !zero.flat<512 x bf16, data 2 partial>
graph.parameter @a : tensor<16x16xbf16> normal 0.02
zero.bucket @b [@a] at [0] keep always {sharded} : !whole16

func.func @train(%seed: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %whole = zero.fetch @b : !whole16
  %a = zero.view %whole[0] : (!whole16) -> tensor<16x16xbf16>
  %g = zero.pack %a at [0] : (tensor<16x16xbf16>) -> !partial16
  zero.contribute @b, %g : !partial16
  zero.await_gradient @b
  return %seed, %seed : tensor<1xf32>, tensor<1xf32>
}
