// Predicts each token from the one before it: an embedding, a residual MLP and a tied head.
// docs/guide/own-model.md tells how to train it.

!tokens = tensor<4x32xi32>   // a micro-batch: 4 rows of 32
!hidden = tensor<128x32xf32> // a vector for each of its tokens
!inner = tensor<128x96xf32>
!table = tensor<64x32xf32>
!matrix = tensor<96x32xf32>
!scalar = tensor<1xf32>

module attributes {graph.vocabulary = 64} {
  graph.parameter @embed.weight : !table normal 0.1
  graph.parameter @up.weight : !matrix normal 0.1
  graph.parameter @up.bias : tensor<96xf32> constant 0.0 {undecayed}
  graph.parameter @down.weight : !matrix normal 0.1

  func.func @model(%ids: !tokens {graph.input = "input_ids"},
                   %targets: !tokens {graph.input = "targets"}) -> (!scalar, !scalar) {
    %embed = graph.read @embed.weight : !table
    %flat = graph.reshape %ids : (!tokens) -> tensor<128xi32>
    %x = graph.gather %embed, %flat : (!table, tensor<128xi32>) -> !hidden

    %up = graph.read @up.weight : !matrix
    %product = graph.matmul %x, %up {transpose_rhs} : (!hidden, !matrix) -> !inner
    %bias = graph.read @up.bias : tensor<96xf32>
    %biases = graph.broadcast %bias : (tensor<96xf32>) -> !inner
    %shifted = arith.addf %product, %biases : !inner
    %active = math.tanh %shifted : !inner

    %down = graph.read @down.weight : !matrix
    %y = graph.matmul %active, %down plus %x : (!inner, !matrix, !hidden) -> !hidden

    %logits = graph.matmul %y, %embed {transpose_rhs} : (!hidden, !table) -> tensor<128x64xf32>
    %sum, %count = graph.cross_entropy %logits, %targets : tensor<128x64xf32>, !tokens
    return %sum, %count : !scalar, !scalar
  }
}
