// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// graph.read C1
func.func @unknown() {
  // expected-error @below {{'graph.read' op names no parameter of type 'tensor<4xf32>'}}
  %0 = graph.read @w : tensor<4xf32>
  return
}

// -----

// graph.read C1
graph.parameter @w : tensor<4xf32> normal 0.02
func.func @other_type() {
  // expected-error @below {{'graph.read' op names no parameter of type 'tensor<4xbf16>'}}
  %0 = graph.read @w : tensor<4xbf16>
  return
}

// -----

// graph.gradient C1
graph.parameter @w : tensor<4xf32> normal 0.02
func.func @other_shape(%g: tensor<2x2xf32>) {
  // expected-error @below {{'graph.gradient' op names no parameter of the gradient's shape}}
  graph.gradient @w, %g : tensor<2x2xf32>
  return
}

// -----

// graph.gradient C2
graph.parameter @w : tensor<4xf32> normal 0.02 {frozen}
func.func @frozen(%g: tensor<4xf32>) {
  // expected-error @below {{'graph.gradient' op names a frozen parameter}}
  graph.gradient @w, %g : tensor<4xf32>
  return
}

// -----

// graph.kernel C1
graph.kernel @holds_a_library_call {
^bb0(%x: tensor<2x2xf32>):
  // expected-error @below {{'graph.matmul' op cannot be part of a kernel}}
  %y = graph.matmul %x, %x : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  graph.yield %y : tensor<2x2xf32>
}

// -----

// graph.kernel C1
graph.kernel @holds_a_table {
  // expected-error @below {{'arith.constant' op cannot be part of a kernel}}
  %y = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  graph.yield %y : tensor<2xf32>
}

// -----

// graph.kernel C2
// expected-error @below {{'graph.kernel' op must yield a tensor}}
graph.kernel @yields_nothing {
  graph.yield
}

// -----

// graph.kernel C2
// expected-error @below {{'graph.kernel' op yields tensors whose rows differ}}
graph.kernel @uneven_rows {
^bb0(%x: tensor<2x4xf32>, %y: tensor<3x4xf32>):
  graph.yield %x, %y : tensor<2x4xf32>, tensor<3x4xf32>
}

// -----

// graph.kernel C3
// expected-error @below {{'graph.kernel' op cannot keep i1 in memory}}
graph.kernel @stores_a_mask {
^bb0(%x: tensor<4xf32>):
  %y = arith.cmpf olt, %x, %x : tensor<4xf32>
  graph.yield %y : tensor<4xi1>
}

// -----

// graph.kernel C3
// expected-error @below {{'graph.kernel' op cannot keep i1 in memory}}
graph.kernel @loads_a_mask {
^bb0(%x: tensor<4xi1>):
  %y = arith.uitofp %x : tensor<4xi1> to tensor<4xf32>
  graph.yield %y : tensor<4xf32>
}

// -----

// graph.launch C1
graph.kernel @negate {
^bb0(%x: tensor<4xf32>):
  %y = arith.negf %x : tensor<4xf32>
  graph.yield %y : tensor<4xf32>
}
func.func @other_input(%x: tensor<8xf32>) {
  // expected-error @below {{'graph.launch' op names no kernel with these inputs and results}}
  %0 = graph.launch @negate(%x) : (tensor<8xf32>) -> tensor<4xf32>
  return
}

// -----

// graph.launch C1
graph.kernel @negate {
^bb0(%x: tensor<4xf32>):
  %y = arith.negf %x : tensor<4xf32>
  graph.yield %y : tensor<4xf32>
}
func.func @other_result(%x: tensor<4xf32>) {
  // expected-error @below {{'graph.launch' op names no kernel with these inputs and results}}
  %0 = graph.launch @negate(%x) : (tensor<4xf32>) -> tensor<4xbf16>
  return
}

// -----

// graph.stack C1
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stacked}
graph.parameter @b : tensor<8x32xf32> normal 0.02 {stacked}
// expected-error @below {{'graph.stack' op needs stacked matrices that make up 'tensor<24x16xf32>'}}
graph.stack @other_width [@a, @b] : tensor<24x16xf32>

// -----

// graph.stack C1
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stacked}
// expected-error @below {{'graph.stack' op needs stacked matrices that make up 'tensor<24x16xf32>'}}
graph.stack @too_tall [@a] : tensor<24x16xf32>

// -----

// graph.stack C2
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stacked}
graph.parameter @b : tensor<8x16xf32> normal 0.02 {frozen, stacked}
// expected-error @below {{'graph.stack' op needs matrices that are trained alike}}
graph.stack @half_frozen [@a, @b] : tensor<24x16xf32>

// -----

// graph.stack C3
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stacked}
graph.parameter @b : tensor<8x16xf32> normal 0.02 {stacked}
// expected-error @below {{'graph.stack' op needs each matrix but the last to be whole blocks}}
graph.stack @gap [@b, @a] : tensor<24x16xf32>

// -----

// graph.read C1
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stacked}
func.func @part_of_a_stack() {
  // expected-error @below {{'graph.read' op names no parameter of type 'tensor<16x16xf32>'}}
  %0 = graph.read @a : tensor<16x16xf32>
  return
}

// -----

// graph.kernel C2
// expected-error @below {{'graph.kernel' op yields tensors whose rows differ}}
graph.kernel @other_heads_and_a_reduction {
^bb0(%q: tensor<2x4x8xf32>, %k: tensor<2x2x8xf32>):
  %0 = graph.reduce sum %q axis 2 : (tensor<2x4x8xf32>) -> tensor<2x4x1xf32>
  graph.yield %0, %k : tensor<2x4x1xf32>, tensor<2x2x8xf32>
}

// -----

// graph.parameter C1
// expected-error @below {{must be a stack of matrices}}
graph.parameter @w : tensor<4x4xf32> normal 0.02 {parts = 2 : i64}

// -----

// graph.parameter C2
// expected-error @below {{needs pieces that divide the rows of its matrices}}
graph.parameter @w : tensor<2x3x4xf32> normal 0.02 {pieces = ["{}.gate", "{}.up"]}

// -----

// graph.kernel C4
// expected-error @below {{take an i32 for each row last, to skip rows}}
graph.kernel @unmarked attributes {expected_rows = 2 : i64} {
^bb0(%x: tensor<4x4xf32>):
  graph.yield %x : tensor<4x4xf32>
}
