// RUN: zerocc-opt %s --graph-pad-vocabulary=type=bf16 | FileCheck %s
// RUN: zerocc-opt %s --graph-pad-vocabulary=type=f32 | FileCheck %s --check-prefix=WIDE

!x = tensor<256x8xf32>
!w = tensor<61x8xf32>
!t = tensor<256xi32>
!n = tensor<1xf32>

// WIDE-NOT: graph.concat
module attributes {zero.hardware = {target = "cuda"}} {
  // CHECK-LABEL: func @odd
  // CHECK: %[[NEVER:.+]] = arith.constant dense<-3.000000e+04> : tensor<3xf32>
  // CHECK: %[[BIAS:.+]] = graph.concat %arg3, %[[NEVER]] axis 0
  // CHECK: %[[WEIGHT:.+]] = graph.concat %arg1, %{{.+}} axis 0 {{.*}} -> tensor<64x8xf32>
  // CHECK: %[[UP:.+]] = graph.concat %arg1, %{{.+}} axis 0 {{.*}} -> tensor<64x8xf32>
  // CHECK: graph.linear_cross_entropy %arg0, %[[WEIGHT]], %arg2 bias %[[BIAS]] {{.*}} up %[[UP]]
  func.func @odd(%x: !x, %w: !w, %t: !t, %bias: tensor<61xf32>) -> !n {
    %sum = graph.linear_cross_entropy %x, %w, %t bias %bias : tensor<61xf32> down %x : !x up %w : !w chunk 256 : !x, !w, !t
    return %sum : !n
  }

  // CHECK-LABEL: func @aligned_capped_or_short
  // CHECK-NOT: graph.concat
  func.func @aligned_capped_or_short(%x: !x, %w: !w, %t: !t, %aligned: tensor<56x8xf32>,
                                     %short: tensor<4x8xf32>, %few: tensor<4xi32>) -> (!n, !n, !n) {
    %0 = graph.linear_cross_entropy %x, %aligned, %t chunk 256 : !x, tensor<56x8xf32>, !t
    %1 = graph.linear_cross_entropy %x, %w, %t chunk 256 {softcap = 30.0 : f32} : !x, !w, !t
    %2 = graph.linear_cross_entropy %short, %w, %few chunk 256 : tensor<4x8xf32>, !w, tensor<4xi32>
    return %0, %1, %2 : !n, !n, !n
  }
}
