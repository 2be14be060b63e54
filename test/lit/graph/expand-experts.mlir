// RUN: zerocc-opt %s --graph-expand-experts | FileCheck %s --check-prefix=ALONE
// RUN: zerocc-opt %s --graph-expand-experts="expert-ranks=2 expert-chunks=2" | FileCheck %s --check-prefix=TOKENS
// RUN: zerocc-opt %s --graph-expand-experts="expert-ranks=2 reproducible" --graph-autodiff \
// RUN:   | FileCheck %s --check-prefix=PAIRS
// RUN: zerocc-opt %s --graph-lora="rank=2 stacks=e.gate_up,e.down" | FileCheck %s --check-prefix=LORA
// RUN: zerocc-opt %s --graph-pipeline="expert-ranks=2 type=bf16" --zero-plan="world-size=4 parameter-persistence=0" \
// RUN:   | FileCheck %s --check-prefix=INNER
// RUN: zerocc-opt %s --graph-pipeline="expert-ranks=2 reproducible" \
// RUN:   --zero-pipeline="world-size=4 reproducible" | FileCheck %s --check-prefix=OUTER
// RUN: not zerocc-opt %s --graph-expand-experts=expert-ranks=3 2>&1 | FileCheck %s --check-prefix=UNEVEN

// 8 tokens choose 3 of 4 experts.
// ALONE: graph.group_by {{.*}} -> (tensor<4xi32>, tensor<24xi32>, tensor<24xi32>)
// ALONE-COUNT-2: graph.grouped_matmul {{.*}} {transpose_rhs}
// ALONE: graph.gather_sum {{.*}} -> tensor<8x64xf32>
// ALONE-NOT: zero.communicate

// A chunk has 4 tokens from each rank, which may all choose both of this rank's experts.
// TOKENS: graph.parameter @e.gate_up : tensor<2x8x64xf32> {{.*}}parts = 2
// TOKENS-COUNT-2: zero.communicate all_gather {{.*}} : tensor<4x64xf32> -> tensor<8x64xf32>
// TOKENS: graph.group_by {{.*}} -> (tensor<2xi32>, tensor<16xi32>, tensor<24xi32>)
// TOKENS: graph.grouped_matmul {{.*}} {expected_rows = 12 : i64, transpose_rhs}
// TOKENS-COUNT-2: zero.communicate reduce_scatter {{.*}} : tensor<8x64xf32> -> tensor<4x64xf32>

// PAIRS: graph.group_by {{.*}} {parts = 2 : i64} {{.*}} -> (tensor<4xi32>, tensor<32xi32>, tensor<24xi32>)
// PAIRS-NOT: reduce_scatter
// PAIRS: graph.gradient @e.down, %{{[0-9]+}} : tensor<2x64x4xf32>
// PAIRS: graph.gradient @e.down, %{{[0-9]+}} {term = 1 : i64}

// LORA: graph.parameter @base_model.model.e.base_layer.lora_A.weight : tensor<8x64xf32>
// LORA: graph.parameter @base_model.model.e.lora_B.weight : tensor<64x8xf32>
// LORA: graph.mixture {{.*}} plus({{.*}}), {{.*}} plus({{.*}}) {scale = 2.0

// INNER: zero.mesh [data 2, expert 2]
// INNER: zero.bucket {{.*}}@e.gate_up{{.*}} x bf16, data 2 replicated, expert 2 distinct>
// INNER: zero.communicate all_gather {{.*}} : tensor<8x64xbf16>

// OUTER: zero.mesh [expert 2, data 2]
// OUTER-LABEL: func @step
// OUTER: zero.all_to_all {{.*}} expert 2 distinct, data 2 pieces>
// OUTER-LABEL: func @export
// OUTER: zero.all_gather {{.*}} expert 2 distinct, data 2 replicated> -> {{.*}} expert 2 replicated, data 2 replicated>

// UNEVEN: has experts that 'expert-ranks' does not divide

!x = tensor<8x64xf32>
!n = tensor<1xf32>
!gate_up = tensor<4x8x64xf32>
!down = tensor<4x64x4xf32>

graph.parameter @tokens : !x normal 0.02
graph.parameter @e.gate_up : !gate_up normal 0.02 {chosen = 3 : i64}
graph.parameter @e.down : !down normal 0.02 {chosen = 3 : i64}

func.func @model(%targets: tensor<1x8xi32> {graph.input = "targets"}) -> (!n, !n) {
  %x = graph.read @tokens : !x
  %scores = graph.slice %x axis 1 from 0 : (!x) -> tensor<8x4xf32>
  %weights, %choices = graph.top_k %scores : (tensor<8x4xf32>) -> (tensor<8x3xf32>, tensor<8x3xi32>)
  %gate_up = graph.read @e.gate_up : !gate_up
  %down = graph.read @e.down : !down
  %y = graph.mixture %x to %choices by %weights through %gate_up, %down
      : (!x, tensor<8x3xi32>, tensor<8x3xf32>, !gate_up, !down) -> !x
  %sum, %count = graph.cross_entropy %y, %targets : !x, tensor<1x8xi32>
  return %sum, %count : !n, !n
}
