// RUN: zerocc-opt %s --graph-build-step=accumulation=4 --zero-partition \
// RUN:   | FileCheck %s

// Stage 3: the weights are sharded too, and each fetch gathers them.

// CHECK: zero.state @b.weights copy of @b : !zero.flat<512 x bf16, data 2 sharded>
// CHECK-LABEL: func @step
// CHECK: zero.all_gather
// CHECK: scf.for
// CHECK-NEXT: %[[SHARD:.+]] = zero.load @b.weights
// CHECK-NEXT: %[[WHOLE:.+]] = zero.all_gather %[[SHARD]] of @b
// CHECK-NEXT: zero.view %[[WHOLE]]
// CHECK-NEXT: %[[TERM:.+]] = zero.pack
// CHECK-NEXT: zero.reduce_scatter %[[TERM]] of @b
// CHECK: scf.yield
// CHECK: zero.all_gather
// CHECK: zero.apply

// CHECK-LABEL: func @export
// CHECK-NEXT: %[[SHARD:.+]] = zero.load @b.weights
// CHECK-NEXT: %[[WHOLE:.+]] = zero.all_gather %[[SHARD]]
// CHECK-NEXT: zero.save @b, %[[WHOLE]]

!whole16 = !zero.flat<512 x bf16, data 2 replicated>
!partial16 = !zero.flat<512 x bf16, data 2 partial>
graph.parameter @a : tensor<16x16xbf16> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole16

func.func @train(%seed: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %whole = zero.fetch @b : !whole16
  %a = zero.view %whole[0] : (!whole16) -> tensor<16x16xbf16>
  %g = zero.pack %a at [0] : (tensor<16x16xbf16>) -> !partial16
  zero.contribute @b, %g : !partial16
  return %seed, %seed : tensor<1xf32>, tensor<1xf32>
}
