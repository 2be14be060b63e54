// RUN: zerocc-opt %s --graph-hoist-collectives | FileCheck %s

!t = tensor<4x128xf32>
!half = tensor<2x128xf32>

// Both halves leave, in order, before the next matmul. Nothing moves into an earlier phase.
// CHECK: %[[FIRST:.+]] = graph.matmul
// CHECK-NEXT: graph.slice %[[FIRST]] axis 0 from 0
// CHECK-NEXT: zero.communicate
// CHECK-NEXT: graph.slice %[[FIRST]] axis 0 from 2
// CHECK-NEXT: zero.communicate
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: graph.phase backward
// CHECK-NEXT: zero.communicate
func.func @train(%x: !t, %w: tensor<128x128xf32>) -> (!half, !half, !t) {
  %first = graph.matmul %x, %w : (!t, tensor<128x128xf32>) -> !t
  %upper = graph.slice %first axis 0 from 0 : (!t) -> !half
  %a = zero.communicate all_to_all %upper over expert 2 : !half -> !half
  %second = graph.matmul %x, %w : (!t, tensor<128x128xf32>) -> !t
  %lower = graph.slice %first axis 0 from 2 : (!t) -> !half
  %b = zero.communicate all_to_all %lower over expert 2 : !half -> !half
  graph.phase backward
  %c = zero.communicate all_to_all %first over expert 2 : !t -> !t
  return %a, %b, %c : !half, !half, !t
}
