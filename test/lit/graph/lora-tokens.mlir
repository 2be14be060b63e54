// RUN: zerocc-opt %s --graph-lora="token-matrices=embed.weight tokens=5,2" | FileCheck %s
// RUN: zerocc-opt %s --graph-lora="token-matrices=embed.weight tokens=5,2" --graph-fuse-loss \
// RUN:   | FileCheck %s --check-prefix=FUSED
// RUN: zerocc-opt %s --graph-lora="token-matrices=embed.weight tokens=5,2" --graph-fuse-loss --graph-autodiff \
// RUN:   | FileCheck %s --check-prefix=GRADIENT --implicit-check-not="graph.gradient @embed.weight"
// RUN: not zerocc-opt %s --graph-lora="token-matrices=embed.weight tokens=16" 2>&1 | FileCheck %s --check-prefix=ROWS
// RUN: not zerocc-opt %s --graph-lora="token-matrices=embed.weight tokens=2,2" 2>&1 | FileCheck %s --check-prefix=ROWS
// RUN: not zerocc-opt %s --graph-lora="token-matrices=w tokens=2" 2>&1 | FileCheck %s --check-prefix=USE
// RUN: not zerocc-opt %s --graph-lora="token-matrices=head tokens=2" 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// The tied matrix has one parameter for its two rows. The padding row stays frozen in its slot.
// CHECK: @[[DELTA:base_model.model.embed.token_adapter.trainable_tokens_delta]] : tensor<2x4xf32> {{.*}} {adapter}
// CHECK: %[[EMBED:.+]] = graph.read @embed.weight
// CHECK: %[[BASE:.+]] = graph.gather %[[EMBED]]
// CHECK: %[[TRAINED:.+]] = graph.gather {{.*}} {frozen_row = 1
// CHECK: %[[X:.+]] = arith.select %{{.+}}, %[[BASE]], %[[TRAINED]]
// CHECK: graph.matmul %[[X]]

// The head adds what the rows' change does to their logits.
// CHECK: %[[LOGITS:.+]] = graph.matmul %[[H:[^,]+]], %[[EMBED]] {transpose_rhs}
// CHECK: %[[OLD:.+]] = graph.gather %[[EMBED]]
// CHECK: %[[NEW:.+]] = graph.read @[[DELTA]]
// CHECK: %[[CHANGE:.+]] = arith.subf %[[NEW]], %[[OLD]]
// CHECK: %[[DOWN:.+]] = graph.matmul %[[H]], %[[CHANGE]]
// CHECK: %[[SUM:.+]] = graph.matmul %[[DOWN]], %{{.+}} plus %[[LOGITS]]
// CHECK: graph.cross_entropy %[[SUM]]

// The logits are still never whole, and Muon leaves the rows alone.
// FUSED: trainable_tokens_delta {{.*}} {adapter}
// FUSED: graph.linear_cross_entropy {{.*}} down %{{.+}} : tensor<3x2xf32> up %{{.+}} : tensor<16x2xf32>

// GRADIENT: graph.gradient @base_model.model.embed.token_adapter.trainable_tokens_delta

// ROWS: the tokens to train must be 1 to 1024 different rows of 'embed.weight'
// USE: this uses 'w' as neither an embedding nor a head
// UNKNOWN: 'head' is not a matrix of the model
graph.parameter @embed.weight : tensor<16x4xf32> normal 0.02
graph.parameter @w : tensor<4x4xf32> normal 0.02

func.func @model(%ids: tensor<3xi32>, %targets: tensor<3xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %embed = graph.read @embed.weight : tensor<16x4xf32>
  %x = graph.gather %embed, %ids {frozen_row = 2} : (tensor<16x4xf32>, tensor<3xi32>) -> tensor<3x4xf32>
  %w = graph.read @w : tensor<4x4xf32>
  %h = graph.matmul %x, %w : (tensor<3x4xf32>, tensor<4x4xf32>) -> tensor<3x4xf32>
  %logits = graph.matmul %h, %embed {transpose_rhs} : (tensor<3x4xf32>, tensor<16x4xf32>) -> tensor<3x16xf32>
  %sum, %count = graph.cross_entropy %logits, %targets : tensor<3x16xf32>, tensor<3xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}
