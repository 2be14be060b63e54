// RUN: zerocc-opt %s --graph-pad-gradients --graph-fuse | FileCheck %s

graph.parameter @odd : tensor<96xf32> constant 0.0
graph.parameter @whole : tensor<256xf32> constant 0.0

// One kernel writes the sums and the zeros.
// CHECK-LABEL: func @a_vector_is_padded_to_a_block
// CHECK-NEXT: %[[PADDED:.+]] = graph.launch {{.*}} -> tensor<1x256xf32>
// CHECK-NEXT: %[[FLAT:.+]] = graph.reshape %[[PADDED]]
// CHECK-NEXT: graph.gradient @odd, %[[FLAT]] : tensor<256xf32>
func.func @a_vector_is_padded_to_a_block(%g: tensor<4x96xf32>) {
  %0 = graph.reduce sum %g axis 0 : (tensor<4x96xf32>) -> tensor<1x96xf32>
  %1 = graph.reshape %0 : (tensor<1x96xf32>) -> tensor<96xf32>
  graph.gradient @odd, %1 : tensor<96xf32>
  return
}

// CHECK-LABEL: func @no_kernel_is_added_for_it
// CHECK-NEXT: graph.gradient @odd, %arg0
// CHECK-NEXT: graph.gradient @whole, %arg1
func.func @no_kernel_is_added_for_it(%odd: tensor<96xf32>, %whole: tensor<256xf32>) {
  graph.gradient @odd, %odd : tensor<96xf32>
  graph.gradient @whole, %whole : tensor<256xf32>
  return
}
