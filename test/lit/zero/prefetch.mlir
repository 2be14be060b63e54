// RUN: zerocc-opt %s --zero-prefetch | FileCheck %s

!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
!whole16 = !zero.flat<512 x bf16, data 2 replicated>
!shard16 = !zero.flat<512 x bf16, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole

// A view takes no time, so it does not count.
// CHECK-LABEL: func @lead_counts_compute_ops
// CHECK-NEXT: %[[FIRST:.+]] = graph.matmul
// CHECK-NEXT: %[[WHOLE:.+]] = zero.fetch @b :
// CHECK-NEXT: graph.matmul %[[FIRST]]
// CHECK-NEXT: graph.reshape
// CHECK-NEXT: zero.view %[[WHOLE]]
func.func @lead_counts_compute_ops(%x: tensor<16x16xf32>) {
  %0 = graph.matmul %x, %x : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %1 = graph.matmul %0, %0 : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %2 = graph.reshape %1 : (tensor<16x16xf32>) -> tensor<256xf32>
  %whole = zero.fetch @b {zero.lead = 1} : !whole
  %a = zero.view %whole[0] : (!whole) -> tensor<16x16xf32>
  return
}

// CHECK-LABEL: func @gathers_keep_their_order
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: %[[FIRST:.+]] = zero.fetch
// CHECK-NEXT: %[[SECOND:.+]] = zero.fetch
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: return %[[FIRST]], %[[SECOND]]
func.func @gathers_keep_their_order(%x: tensor<16x16xf32>) -> (!whole, !whole) {
  %0 = graph.matmul %x, %x : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %1 = graph.matmul %0, %0 : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %first = zero.fetch @b {zero.lead = 1} : !whole
  %second = zero.fetch @b {zero.lead = 2} : !whole
  return %first, %second : !whole, !whole
}

// CHECK-LABEL: func @gather_stays_behind_its_operand
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: %[[SHARD:.+]] = zero.sum
// CHECK-NEXT: zero.all_gather %[[SHARD]]
// CHECK-NEXT: graph.matmul
func.func @gather_stays_behind_its_operand(%x: tensor<16x16xf32>, %master: !shard) {
  %0 = graph.matmul %x, %x : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %shard = zero.sum %master : (!shard) -> !shard16
  %1 = graph.matmul %0, %0 : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %whole = zero.all_gather %shard {zero.lead = 9} : !shard16 -> !whole16
  return
}
