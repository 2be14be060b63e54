// The smallest model: the sum of the squares of x * w. docs/internals/following-a-gradient.md follows
// it through zerocc-opt.

!x = tensor<128x512xf32>
!w = tensor<512x512xf32>
graph.parameter @w : !w normal 0.02
func.func @model(%x: !x {graph.input = "column0"}) -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : !w
  %y = graph.matmul %x, %w : (!x, !w) -> !x
  %flat = graph.reshape %y : (!x) -> tensor<65536xf32>
  %squares = arith.mulf %flat, %flat : tensor<65536xf32>
  %sum = graph.reduce sum %squares axis 0 : (tensor<65536xf32>) -> tensor<1xf32>
  %count = arith.constant dense<128.0> : tensor<1xf32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}
