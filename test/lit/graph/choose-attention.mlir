// RUN: zerocc-opt %s --split-input-file --graph-choose-attention=architecture=90 | FileCheck %s --check-prefixes=CHECK,FUSED
// RUN: zerocc-opt %s --split-input-file --graph-choose-attention=architecture=80 | FileCheck %s --check-prefixes=CHECK,PACKED
// RUN: zerocc-opt %s --split-input-file --graph-choose-attention=tiled-attention | FileCheck %s --check-prefix=ASKED

!h = tensor<2x128x4x64xbf16>
!s = tensor<2x4x128xf32>
!segments = tensor<2x128xi32>
!keys = tensor<2x2xi32>

// FUSED: graph.why_tiled = "{{.*}}dropout
// CHECK: graph.attention %arg0, %arg0, %arg0 {causal, scale = 1.000000e+00 : f32} :
// FUSED-NEXT: segments %arg1 {causal, scale = 1.000000e+00 : f32} :
// PACKED-NEXT: segments %arg1 {{.*}}, tiled}
// CHECK-NEXT: keys %arg2 {{.*}}, tiled}
// ASKED-COUNT-3: , tiled}
module attributes {zero.hardware = {target = "cuda"}} {
  func.func @on_a_gpu(%x: !h, %segments: !segments, %keys: !keys) {
    %0:2 = graph.attention %x, %x, %x {causal, scale = 1.0 : f32} : (!h, !h, !h) -> (!h, !s)
    %1:2 = graph.attention %x, %x, %x segments %segments {causal, scale = 1.0 : f32}
        : (!h, !h, !h, !segments) -> (!h, !s)
    %2:2 = graph.attention %x, %x, %x keys %keys {causal, dropout = 0.5 : f32, scale = 1.0 : f32}
        : (!h, !h, !h, !keys) -> (!h, !s)
    return
  }
}

// -----

!h = tensor<2x128x4x64xf32>

// CHECK-LABEL: func @on_a_cpu
// CHECK-NOT: tiled
func.func @on_a_cpu(%x: !h) {
  %0:2 = graph.attention %x, %x, %x {scale = 1.0 : f32} : (!h, !h, !h) -> (!h, tensor<2x4x128xf32>)
  return
}
