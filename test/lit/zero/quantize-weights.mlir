// RUN: zerocc-opt %s --graph-build-step --zero-partition --zero-quantize-weights --zero-fuse-update \
// RUN:   --zero-verify | FileCheck %s

// A float32 master gains a copy, a 16-bit copy becomes int8, and frozen storage needs none.
// CHECK-DAG: zero.state @b.master master of @b : !zero.flat<512 x f32, data 2 sharded>
// CHECK-DAG: zero.state @b.weights copy of @b : !zero.flat<512 x !zero.blocks<256 x i8, f32>, data 2 sharded>
// CHECK-DAG: zero.state @half.weights copy of @half : !zero.flat<512 x !zero.blocks<256 x i8, f32>, data 2 sharded>
// CHECK-DAG: zero.state @stored.frozen frozen of @stored : !zero.flat<512 x !zero.blocks<256 x i8, f32>, data 2 sharded>
// CHECK-DAG: zero.state @kept.weights copy of @kept : !zero.flat<512 x f32, data 2 replicated>

// CHECK-LABEL: func @step
// CHECK: %[[SHARD:.+]] = zero.load @b.weights
// CHECK-NEXT: %[[BLOCKS:.+]] = zero.all_gather %[[SHARD]] {{.*}} -> !zero.flat<512 x !zero.blocks<256 x i8, f32>, data 2 replicated>
// CHECK-NEXT: %[[WHOLE:.+]] = zero.sum %[[BLOCKS]] {{.*}} -> !zero.flat<512 x f32, data 2 replicated>
// CHECK: zero.all_gather {{.*}} of @half : !zero.flat<512 x !zero.blocks<256 x i8, f32>
// CHECK-NEXT: zero.sum {{.*}} -> !zero.flat<512 x bf16, data 2 replicated>
// CHECK: zero.all_gather {{.*}} of @stored : !zero.flat<512 x !zero.blocks<256 x i8, f32>
// CHECK-NEXT: zero.sum {{.*}} -> !zero.flat<512 x f16, data 2 replicated>
// CHECK: zero.view %[[WHOLE]]
// The copy is quantised once for each update, from the new master.
// CHECK: zero.store @b.master, %[[NEW:[^ ]+]]
// CHECK: %[[COPY:.+]] = zero.quantize %[[NEW]]
// CHECK-NEXT: zero.store @b.weights, %[[COPY]]

// CHECK-LABEL: func @init
// CHECK-DAG: zero.store @b.weights, {{.*}} x !zero.blocks<256 x i8, f32>
// CHECK-DAG: zero.store @half.weights, {{.*}} x !zero.blocks<256 x i8, f32>

// What is saved comes from the masters.
// CHECK-LABEL: func @export
// CHECK-NEXT: %[[MASTER:.+]] = zero.load @b.master
// CHECK-NEXT: %[[EXACT:.+]] = zero.all_gather %[[MASTER]]
// CHECK-NEXT: zero.save @b, %[[EXACT]]
// CHECK-NEXT: %[[MASTER:.+]] = zero.load @half.master
// CHECK-NEXT: %[[ROUNDED:.+]] = zero.sum %[[MASTER]]
// CHECK-NEXT: %[[EXACT:.+]] = zero.all_gather %[[ROUNDED]]
// CHECK-NEXT: zero.save @half, %[[EXACT]]

!whole = !zero.flat<512 x f32, data 2 replicated>
!bf16 = !zero.flat<512 x bf16, data 2 replicated>
!f16 = !zero.flat<512 x f16, data 2 replicated>
!partial = !zero.flat<512 x f32, data 2 partial>
graph.parameter @a : tensor<16x16xf32> normal 0.02
graph.parameter @c : tensor<16x16xbf16> normal 0.02
graph.parameter @d : tensor<16x16xf16> normal 0.02 {frozen}
graph.parameter @e : tensor<16x16xf32> normal 0.02
zero.mesh [data 2] stage 3
zero.bucket @b [@a] at [0] keep fetch {sharded, quantized_weights = !zero.blocks<256 x i8, f32>} : !whole
zero.bucket @half [@c] at [0] keep fetch {sharded, quantized_weights = !zero.blocks<256 x i8, f32>} : !bf16
zero.bucket @stored [@d] at [0] keep fetch {sharded, quantized_weights = !zero.blocks<256 x i8, f32>, quantized_storage} : !f16
zero.bucket @kept [@e] at [0] keep always {sharded, quantized_weights = !zero.blocks<256 x i8, f32>} : !whole

func.func @train(%seed: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %whole = zero.fetch @b : !whole
  %half = zero.fetch @half : !bf16
  %stored = zero.fetch @stored : !f16
  %a = zero.view %whole[0] : (!whole) -> tensor<16x16xf32>
  %g = zero.pack %a at [0] : (tensor<16x16xf32>) -> !partial
  zero.contribute @b, %g : !partial
  return %seed, %seed : tensor<1xf32>, tensor<1xf32>
}
