// RUN: zerocc-opt %s --zero-bucket | FileCheck %s

!whole = !zero.flat<512 x f32, data 2 replicated>
graph.parameter @a : tensor<16x16xf32> normal 0.02
graph.parameter @c : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a, @c] at [0, 256] keep fetch {sharded} : !whole

// CHECK-LABEL: func @reads_with_one_number_share_a_fetch
// CHECK-NEXT: %[[FIRST:.+]] = zero.fetch @b {zero.lead = 2 : i64}
// CHECK-NEXT: %[[A:.+]] = zero.view %[[FIRST]][0]
// CHECK-NEXT: %[[C:.+]] = zero.view %[[FIRST]][256]
// CHECK-NEXT: %[[SECOND:.+]] = zero.fetch @b :
// CHECK-NEXT: %[[AGAIN:.+]] = zero.view %[[SECOND]][0]
// CHECK-NEXT: return %[[A]], %[[C]], %[[AGAIN]]
func.func @reads_with_one_number_share_a_fetch()
    -> (tensor<16x16xf32>, tensor<16x16xf32>, tensor<16x16xf32>) {
  %a = graph.read @a {zero.fetch = 0, zero.lead = 2} : tensor<16x16xf32>
  %c = graph.read @c {zero.fetch = 0} : tensor<16x16xf32>
  %again = graph.read @a {zero.fetch = 1} : tensor<16x16xf32>
  return %a, %c, %again : tensor<16x16xf32>, tensor<16x16xf32>, tensor<16x16xf32>
}

// The tensors are in the bucket's order, and keep the type that they travel in.
// CHECK-LABEL: func @bucket_leaves_with_its_last_gradient
// CHECK-SAME: (%[[DC:.+]]: tensor<16x16xbf16>)
// CHECK-NEXT: %[[DA:.+]] = arith.negf
// CHECK-NEXT: %[[G:.+]] = zero.pack %[[DA]], %[[DC]] at [0, 256] {{.*}} x bf16, data 2 partial>
// CHECK-NEXT: zero.contribute @b, %[[G]]
// CHECK-NEXT: return
func.func @bucket_leaves_with_its_last_gradient(%dc: tensor<16x16xbf16>) {
  graph.gradient @c, %dc : tensor<16x16xbf16>
  %da = arith.negf %dc : tensor<16x16xbf16>
  graph.gradient @a, %da : tensor<16x16xbf16>
  return
}
