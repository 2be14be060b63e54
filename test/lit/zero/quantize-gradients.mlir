// RUN: zerocc-opt %s --split-input-file --zero-quantize-gradients | FileCheck %s
// RUN: zerocc-opt %s --split-input-file --zero-quantize-gradients="feedback-period=8 feedback-beta=0.5" \
// RUN:   | FileCheck %s --check-prefix=LOCO

// CHECK-LABEL: func @two_hops
// CHECK-NEXT: %[[OWN:.+]] = zero.quantize %arg0 {columns = 2 : i64, rows = 3 : i64}
// CHECK-NEXT: %[[NEAR:.+]] = zero.all_to_all %[[OWN]] {{.*}} -> !zero.flat<1536 x !zero.blocks<256 x i4, f32>, node 3 partial, data 2 pieces>
// CHECK-NEXT: %[[NODE:.+]] = zero.quantize %[[NEAR]] : {{.*}} -> !zero.flat<1536 x !zero.blocks<256 x i4, f32>, node 3 partial, data 2 sharded>
// CHECK-NEXT: %[[FAR:.+]] = zero.all_to_all %[[NODE]] {{.*}} -> !zero.flat<1536 x !zero.blocks<256 x i4, f32>, node 3 pieces, data 2 sharded>
// CHECK-NEXT: %[[TOTAL:.+]] = zero.sum %[[FAR]]
// The sum that accumulates takes the pieces itself.
// CHECK-COUNT-2: zero.all_to_all
// CHECK-NEXT: zero.sum %{{.+}} into %[[TOTAL]] : {{.*}}x !zero.blocks<256 x i4, f32>, node 3 pieces
// CHECK-NEXT: return

// Each hop has its own error, which only a step's first use may reset.
// LOCO-DAG: zero.state @b.feedback1 feedback of @b : !zero.flat<1536 x !zero.blocks<256 x i8, f32>, node 3 partial, data 2 partial>
// LOCO-DAG: zero.state @b.feedback2 feedback of @b : !zero.flat<1536 x !zero.blocks<256 x i8, f32>, node 3 partial, data 2 sharded>
// LOCO: zero.quantize {{.*}}beta = 5.000000e-01 {{.*}}feedback = @b.feedback1, first, period = 8
// LOCO: zero.quantize {{.*}}feedback = @b.feedback2, first, period = 8
// LOCO: zero.quantize {{.*}}feedback = @b.feedback1, period = 8
// LOCO: zero.quantize {{.*}}feedback = @b.feedback2, period = 8
!partial = !zero.flat<1536 x f32, node 3 partial, data 2 partial>
!shard = !zero.flat<1536 x f32, node 3 sharded, data 2 sharded>
module {
  graph.parameter @a : tensor<7xf32> normal 0.02
  zero.bucket @b [@a] at [0] keep fetch {sharded, quantized_gradients = !zero.blocks<256 x i4, f32>}
      : !zero.flat<1536 x f32, node 3 replicated, data 2 replicated>
  func.func @two_hops(%g: !partial, %h: !partial) {
    %0 = zero.reduce_scatter %g of @b : !partial -> !shard
    %1 = zero.reduce_scatter %h of @b : !partial -> !shard
    %2 = zero.sum %1 into %0 : (!shard, !shard) -> !shard
    return
  }
}

// -----

// CHECK-LABEL: func @one_hop_within_a_node
// CHECK-NEXT: %[[OWN:.+]] = zero.quantize %arg0 :
// CHECK-NEXT: %[[PIECES:.+]] = zero.all_to_all %[[OWN]]
// CHECK-NEXT: zero.sum %[[PIECES]] {{.*}} -> !zero.flat<512 x bf16, data 2 sharded>
// CHECK-NEXT: zero.reduce_scatter %arg0 of @plain
!whole = !zero.flat<512 x bf16, data 2 replicated>
!partial = !zero.flat<512 x bf16, data 2 partial>
!shard = !zero.flat<512 x bf16, data 2 sharded>
graph.parameter @a : tensor<7xbf16> normal 0.02
graph.parameter @c : tensor<7xbf16> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded, quantized_gradients = !zero.blocks<256 x i4, f32>} : !whole
zero.bucket @plain [@c] at [0] keep fetch {sharded} : !whole
func.func @one_hop_within_a_node(%g: !partial) {
  %0 = zero.reduce_scatter %g of @b : !partial -> !shard
  %1 = zero.reduce_scatter %g of @plain : !partial -> !shard
  return
}
