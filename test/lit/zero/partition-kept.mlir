// RUN: zerocc-opt %s --graph-build-step=accumulation=4 --zero-partition \
// RUN:   | FileCheck %s

// Weights that are kept for the step are gathered once, for all its micro-batches.

// CHECK-LABEL: func @step
// CHECK: %[[WHOLE:.+]] = zero.all_gather
// CHECK-NEXT: zero.view %[[WHOLE]]
// CHECK: scf.for
// CHECK-NEXT: zero.view %[[WHOLE]]
// CHECK: scf.yield
// CHECK-NOT: zero.all_gather
// CHECK: zero.view %[[WHOLE]]

!whole16 = !zero.flat<512 x bf16, data 2 replicated>
!partial16 = !zero.flat<512 x bf16, data 2 partial>
graph.parameter @a : tensor<16x16xbf16> normal 0.02
zero.bucket @b [@a] at [0] keep step {sharded} : !whole16

func.func @train(%seed: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %whole = zero.fetch @b : !whole16
  %a = zero.view %whole[0] : (!whole16) -> tensor<16x16xbf16>
  %g = zero.pack %a at [0] : (tensor<16x16xbf16>) -> !partial16
  zero.contribute @b, %g : !partial16
  return %seed, %seed : tensor<1xf32>, tensor<1xf32>
}
