// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// graph.constant C1
func.func @sparse() {
  // expected-error @below {{'graph.constant' op needs its elements written out, as dense<...>}}
  %0 = graph.constant sparse<[[0]], [1.0]> : tensor<4xf32>
  return
}

// -----

// graph.iota C1
func.func @missing_axis() {
  // expected-error @below {{'graph.iota' op names an axis that the result lacks}}
  %0 = graph.iota axis 2 : tensor<4x4xi32>
  return
}

// -----

// graph.random C1
func.func @keys_of_one_column(%x: tensor<4x1xi32>, %y: tensor<1xi32>) {
  // expected-error @below {{'graph.random' op needs keys of rows x 2, where rows divides the leading axis}}
  %0 = graph.random %x, %y : (tensor<4x1xi32>, tensor<1xi32>) -> tensor<4x8xf32>
  return
}

// -----

// graph.random C1
func.func @rows_do_not_divide(%x: tensor<3x2xi32>, %y: tensor<1xi32>) {
  // expected-error @below {{'graph.random' op needs keys of rows x 2, where rows divides the leading axis}}
  %0 = graph.random %x, %y : (tensor<3x2xi32>, tensor<1xi32>) -> tensor<4x8xf32>
  return
}

// -----

// graph.random C2
func.func @long_salt(%x: tensor<4x2xi32>, %y: tensor<2xi32>) {
  // expected-error @below {{'graph.random' op needs a salt of one element}}
  %0 = graph.random %x, %y : (tensor<4x2xi32>, tensor<2xi32>) -> tensor<4x8xf32>
  return
}

// -----

// graph.broadcast C1
func.func @stretches_an_axis(%x: tensor<2xf32>) {
  // expected-error @below {{'graph.broadcast' op can only add leading axes and repeat axes of size 1}}
  %0 = graph.broadcast %x : (tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

// graph.broadcast C1
func.func @drops_an_axis(%x: tensor<1x4xf32>) {
  // expected-error @below {{'graph.broadcast' op can only add leading axes and repeat axes of size 1}}
  %0 = graph.broadcast %x : (tensor<1x4xf32>) -> tensor<4xf32>
  return
}

// -----

// graph.reshape C1
func.func @grows(%x: tensor<2x3xf32>) {
  // expected-error @below {{'graph.reshape' op changes the number of elements}}
  %0 = graph.reshape %x : (tensor<2x3xf32>) -> tensor<8xf32>
  return
}

// -----

// graph.transpose C1
func.func @repeats_an_axis(%x: tensor<2x2xf32>) {
  // expected-error @below {{'graph.transpose' op must name each axis once}}
  %0 = graph.transpose %x [0, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

// graph.transpose C2
func.func @keeps_the_shape(%x: tensor<2x3xf32>) {
  // expected-error @below {{'graph.transpose' op does not give the permuted shape}}
  %0 = graph.transpose %x [1, 0] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

// graph.slice C1
func.func @cuts_two_axes(%x: tensor<4x4xf32>) {
  // expected-error @below {{'graph.slice' op may change the shape only along its axis}}
  %0 = graph.slice %x axis 0 from 0 : (tensor<4x4xf32>) -> tensor<2x2xf32>
  return
}

// -----

// graph.slice C2
func.func @past_the_end(%x: tensor<4xf32>) {
  // expected-error @below {{'graph.slice' op reaches outside its input}}
  %0 = graph.slice %x axis 0 from 3 : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

// graph.slice C2
func.func @before_the_start(%x: tensor<4xf32>) {
  // expected-error @below {{'graph.slice' op reaches outside its input}}
  %0 = graph.slice %x axis 0 from -1 : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

// graph.concat C1
func.func @other_widths(%x: tensor<2x4xf32>, %y: tensor<2x3xf32>) {
  // expected-error @below {{'graph.concat' op may change the shape only along its axis}}
  %0 = graph.concat %x, %y axis 0 : (tensor<2x4xf32>, tensor<2x3xf32>) -> tensor<4x4xf32>
  return
}

// -----

// graph.concat C2
func.func @too_short(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error @below {{'graph.concat' op has inputs whose lengths add up to 5, not the result's}}
  %0 = graph.concat %x, %y axis 0 : (tensor<2xf32>, tensor<3xf32>) -> tensor<6xf32>
  return
}

// -----

// graph.gather C1
func.func @no_matrix(%x: tensor<8xf32>, %y: tensor<2xi32>) {
  // expected-error @below {{'graph.gather' op needs a matrix, and one row of its width for each index}}
  %0 = graph.gather %x, %y : (tensor<8xf32>, tensor<2xi32>) -> tensor<2x8xf32>
  return
}

// -----

// graph.gather C1
func.func @other_width(%x: tensor<8x4xf32>, %y: tensor<2xi32>) {
  // expected-error @below {{'graph.gather' op needs a matrix, and one row of its width for each index}}
  %0 = graph.gather %x, %y : (tensor<8x4xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  return
}

// -----

// graph.scatter_add C1
func.func @more_rows_than_indices(%x: tensor<8x4xf32>, %y: tensor<2xi32>, %z: tensor<3x4xf32>) {
  // expected-error @below {{'graph.scatter_add' op needs a matrix, and one row of its width for each index}}
  %0 = graph.scatter_add %x, %y, %z
      : (tensor<8x4xf32>, tensor<2xi32>, tensor<3x4xf32>) -> tensor<8x4xf32>
  return
}

// -----

// graph.reduce C1
func.func @drops_its_axis(%x: tensor<2x4xf32>) {
  // expected-error @below {{'graph.reduce' op must give the input's shape with its axis set to 1}}
  %0 = graph.reduce sum %x axis 1 : (tensor<2x4xf32>) -> tensor<2xf32>
  return
}

// -----

// graph.reduce type
func.func @statistic_in_bf16(%x: tensor<4xbf16>) {
  // expected-error @below {{'graph.reduce' op operand #0 must be f32 tensor with a static, non-empty shape, but got 'tensor<4xbf16>'}}
  %0 = graph.reduce sum %x axis 0 : (tensor<4xbf16>) -> tensor<1xbf16>
  return
}

// -----

// graph.matmul C1
func.func @other_batches(%x: tensor<2x4x4xf32>, %y: tensor<3x4x4xf32>) {
  // expected-error @below {{'graph.matmul' op needs matrices with equal batch axes}}
  %0 = graph.matmul %x, %y : (tensor<2x4x4xf32>, tensor<3x4x4xf32>) -> tensor<2x4x4xf32>
  return
}

// -----

// graph.matmul C1
func.func @vectors(%x: tensor<4xf32>, %y: tensor<4xf32>) {
  // expected-error @below {{'graph.matmul' op needs matrices with equal batch axes}}
  %0 = graph.matmul %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----

// graph.matmul C2
func.func @other_depths(%x: tensor<2x3xf32>, %y: tensor<3x4xf32>) {
  // expected-error @below {{'graph.matmul' op cannot multiply 2 x 3 by 4 x 3 into 2x4xf32}}
  %0 = graph.matmul %x, %y {transpose_rhs} : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

// graph.matmul C3
func.func @narrows(%x: tensor<2x2xf32>, %y: tensor<2x2xf32>) {
  // expected-error @below {{'graph.matmul' op must give f32 or its operands' element type}}
  %0 = graph.matmul %x, %y : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xbf16>
  return
}

// -----

// graph.matmul C4
func.func @scaled_bias(%x: tensor<2x2xf32>, %bias: tensor<2xf32>) {
  // expected-error @below {{or one row of it and a beta of 1}}
  %0 = graph.matmul %x, %x plus %bias {beta = 2.0 : f32}
      : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  return
}

// -----

// graph.matmul C4
func.func @narrow_addend(%x: tensor<2x2xbf16>) {
  // expected-error @below {{'graph.matmul' op needs an addend of the result's type}}
  %0 = graph.matmul %x, %x plus %x
      : (tensor<2x2xbf16>, tensor<2x2xbf16>, tensor<2x2xbf16>) -> tensor<2x2xf32>
  return
}
