// RUN: zerocc-opt %s --graph-lora=saved=embed.weight,head.weight | FileCheck %s --check-prefix=BOTH
// RUN: zerocc-opt %s --graph-lora=saved=head.weight | FileCheck %s --check-prefix=HEAD
// RUN: not zerocc-opt %s --graph-lora=saved=absent 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// Each side of a tied matrix gets a copy of its own, and the original goes.
// BOTH: @base_model.model.embed.weight : {{.*}} {adapter}
// BOTH-NEXT: @base_model.model.head.weight : {{.*}} {adapter}
// BOTH-NOT: @embed.weight
// BOTH: %[[TABLE:.+]] = graph.read @base_model.model.embed.weight
// BOTH-NEXT: graph.gather %[[TABLE]]
// BOTH: %[[W:.+]] = graph.read @base_model.model.head.weight
// BOTH-NEXT: %[[Y:.+]] = graph.matmul %{{.+}}, %[[W]]
// BOTH-NEXT: graph.cross_entropy %[[Y]]

// The other side goes on reading the frozen original.
// HEAD: @embed.weight : {{.*}} frozen}
// HEAD: %[[TABLE:.+]] = graph.read @embed.weight
// HEAD-NEXT: graph.gather %[[TABLE]]
// HEAD: %[[W:.+]] = graph.read @base_model.model.head.weight
// HEAD-NEXT: graph.matmul %{{.+}}, %[[W]]

// UNKNOWN: error: 'absent' is not a weight of the model
graph.parameter @embed.weight : tensor<8x4xf32> normal 0.02 {aliases = ["head.weight"]}
graph.parameter @mix.weight : tensor<4x4xf32> normal 0.02
func.func @model(%ids: tensor<2xi32>, %t: tensor<2xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %table = graph.read @embed.weight : tensor<8x4xf32>
  %x = graph.gather %table, %ids : (tensor<8x4xf32>, tensor<2xi32>) -> tensor<2x4xf32>
  %mix = graph.read @mix.weight : tensor<4x4xf32>
  %h = graph.matmul %x, %mix {transpose_rhs} : (tensor<2x4xf32>, tensor<4x4xf32>) -> tensor<2x4xf32>
  %y = graph.matmul %h, %table {transpose_rhs}
      : (tensor<2x4xf32>, tensor<8x4xf32>) -> tensor<2x8xf32>
  %sum, %count = graph.cross_entropy %y, %t : tensor<2x8xf32>, tensor<2xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}
