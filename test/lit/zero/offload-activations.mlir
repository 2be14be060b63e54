// RUN: zerocc-opt %s --split-input-file --verify-diagnostics --zero-offload-activations | FileCheck %s

!t = tensor<64x64xf32>

// CHECK-LABEL: func.func @train
// CHECK-NEXT: %[[H:.*]] = graph.matmul %arg0, %arg0 :
// CHECK-NEXT: %[[SENT:.*]] = zero.evict %[[H]]
// CHECK-NEXT: %[[A:.*]] = graph.matmul %[[H]], %arg0
// CHECK-NEXT: %[[HELD:.*]] = zero.await %[[SENT]] : !zero.evicted<tensor<64x64xf32>>
// CHECK-NEXT: %[[B:.*]] = graph.matmul %[[A]], %arg0
// CHECK-NEXT: %[[BACK:.*]] = zero.restore %[[HELD]]
// CHECK-NEXT: %[[C:.*]] = graph.matmul %[[B]], %arg0
// CHECK-NEXT: %[[VIEW:.*]] = graph.reshape %[[BACK]]
func.func @train(%x: !t) -> tensor<32x64xf32> {
  %h = graph.matmul %x, %x {zero.evict = array<i64: 0, 1, 3>} : (!t, !t) -> !t
  %a = graph.matmul %h, %x : (!t, !t) -> !t
  %b = graph.matmul %a, %x : (!t, !t) -> !t
  %c = graph.matmul %b, %x : (!t, !t) -> !t
  %wide = graph.reshape %h : (!t) -> tensor<32x128xf32>
  %tall = graph.concat %c, %c axis 0 : (!t, !t) -> tensor<128x64xf32>
  %d = graph.matmul %wide, %tall : (tensor<32x128xf32>, tensor<128x64xf32>) -> tensor<32x64xf32>
  return %d : tensor<32x64xf32>
}

// -----

!t = tensor<64x64xf32>

func.func @train(%x: !t) -> !t {
  // expected-error @+1 {{must evict one of its results, and restore it after the wait}}
  %h = graph.matmul %x, %x {zero.evict = array<i64: 0, 1, 1>} : (!t, !t) -> !t
  %a = graph.matmul %h, %x : (!t, !t) -> !t
  return %a : !t
}

// -----

func.func @train(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{triples of numbers on an op in a function}}
  %h = math.exp %x {zero.evict = array<i64: 0, 1>} : tensor<4x4xf32>
  return
}

// -----

func.func @step(%total: !zero.flat<256 x f32, data 1 partial>, %old: !zero.flat<256 x bf16, data 1 partial, host>) {
  // expected-error @+1 {{may write only over a value of its own type}}
  %moved = zero.move %total over %old : !zero.flat<256 x bf16, data 1 partial, host>
      : !zero.flat<256 x f32, data 1 partial> -> !zero.flat<256 x f32, data 1 partial, host>
  return
}
