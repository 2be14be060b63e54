// RUN: zerocc-opt %s --graph-lora="rank=2 scale=4" | FileCheck %s
// RUN: zerocc-opt %s --graph-lora=dropout=0.5 | FileCheck %s --check-prefix=DROPOUT
// RUN: zerocc-opt %s --graph-lora=targets=head.weight | FileCheck %s --check-prefix=TARGET
// RUN: zerocc-opt %s --graph-lora="rank=2 scale=4 dora" | FileCheck %s --check-prefix=DORA
// RUN: not zerocc-opt %s --graph-lora=targets=up 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// Every linear layer but the head is adapted, with PEFT's names and starting values.
// CHECK: @base_model.model.up.lora_A.weight : tensor<2x4xf32> uniform 5.000000e-01 {adapter}
// CHECK-NEXT: @base_model.model.up.lora_B.weight : tensor<16x2xf32> constant 0.000000e+00 {adapter, boosted}
// CHECK-NEXT: @up.weight {{.*}} {frozen}
// CHECK-NEXT: @head.weight {{.*}} {frozen}
// CHECK: %[[BASE:.+]] = graph.matmul %[[X:.+]], %
// CHECK-NEXT: %[[A:.+]] = graph.read @base_model.model.up.lora_A.weight
// CHECK-NEXT: %[[NARROW:.+]] = graph.matmul %[[X]], %[[A]] {transpose_rhs}
// CHECK-NEXT: %[[B:.+]] = graph.read @base_model.model.up.lora_B.weight
// CHECK-NEXT: %[[H:.+]] = graph.matmul %[[NARROW]], %[[B]] plus %[[BASE]] {alpha = 4.000000e+00
// CHECK: %[[Y:.+]] = graph.matmul %[[H]]
// CHECK-NEXT: graph.cross_entropy %[[Y]]

// Only the adapter sees the dropout.
// DROPOUT: graph.matmul %[[X:.+]], %
// DROPOUT-NEXT: %[[KEPT:.+]] = graph.dropout %[[X]], %{{.+}} {rate = 5.000000e-01
// DROPOUT: graph.matmul %[[KEPT]]

// The lengths pass no gradient on, and take no matrix as large as the weight.
// DORA: @base_model.model.up.lora_magnitude_vector : tensor<16xf32> {{.*}} {adapter, boosted}
// DORA: %[[BASE:.+]] = graph.matmul
// DORA: %[[M:.+]] = graph.read @base_model.model.up.lora_magnitude_vector
// DORA-COUNT-3: graph.stop_gradient
// DORA-NEXT: graph.matmul {{.*}} -> tensor<2x2xf32>
// DORA-NEXT: graph.matmul {{.*}} -> tensor<16x2xf32>
// DORA-NEXT: graph.matmul {{.*}} {alpha = 1.600000e+01 : f32, beta = 8.000000e+00 : f32}
// DORA: math.sqrt
// DORA-NEXT: %[[LENGTHS:.+]] = graph.relax
// DORA-NEXT: %[[GAIN:.+]] = arith.divf %[[M]], %[[LENGTHS]]
// DORA-NEXT: %[[SUM:.+]] = graph.matmul {{.*}} plus %[[BASE]]
// DORA-NEXT: %[[GAINS:.+]] = graph.broadcast %[[GAIN]]
// DORA-NEXT: %[[H:.+]] = arith.mulf %[[SUM]], %[[GAINS]]
// DORA: graph.matmul %[[H]]

// TARGET-NOT: up.lora_A
// TARGET: @base_model.model.head.lora_A.weight : tensor<8x16xf32>

// UNKNOWN: error: the LoRA target 'up' is not the weight of a linear layer; leave it out
graph.parameter @up.weight : tensor<16x4xf32> normal 0.02
graph.parameter @head.weight : tensor<16x8xf32> normal 0.02
func.func @model(%x: tensor<2x4xf32>, %t: tensor<2xi32>,
    %keys: tensor<2x2xi32> {graph.input = "row_keys"}) -> (tensor<1xf32>, tensor<1xf32>) {
  %up = graph.read @up.weight : tensor<16x4xf32>
  %h = graph.matmul %x, %up {transpose_rhs}
      : (tensor<2x4xf32>, tensor<16x4xf32>) -> tensor<2x16xf32>
  %head = graph.read @head.weight : tensor<16x8xf32>
  %y = graph.matmul %h, %head : (tensor<2x16xf32>, tensor<16x8xf32>) -> tensor<2x8xf32>
  %sum, %count = graph.cross_entropy %y, %t : tensor<2x8xf32>, tensor<2xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}
