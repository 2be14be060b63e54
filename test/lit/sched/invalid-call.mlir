// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// sched.call C1
func.func @nameless(%x: memref<4x4xf32>) {
  // expected-error @below {{'sched.call' op needs a name for each input and output}}
  "sched.call"(%x, %x, %x) <{kernel = "matmul", input_names = ["lhs"], output_names = ["result"],
      operandSegmentSizes = array<i32: 2, 1, 0>}>
      : (memref<4x4xf32>, memref<4x4xf32>, memref<4x4xf32>) -> ()
  return
}

// -----

// sched.call C2
!m = memref<4x4xf32>
func.func @unknown_kernel(%x: !m, %y: !m) {
  // expected-error @below {{'sched.call' op needs the kernel 'invert', which kernels/calls lacks}}
  sched.call "invert" (matrix = %x) to (result = %y) : !m, !m
  return
}

// -----

// sched.call C2
!m = memref<4x4xf32>
func.func @missing_operand(%x: !m, %y: !m) {
  // expected-error @below {{'sched.call' op needs the operand `rhs`}}
  sched.call "matmul" (lhs = %x) to (result = %y) : !m, !m
  return
}

// -----

// sched.call C2
!m = memref<4x4xf32>
func.func @other_shape(%x: !m, %y: memref<4x8xf32>) {
  // expected-error @below {{'sched.call' op cannot multiply 4 x 4 by 4 x 4 into 4x8xf32}}
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %y) : !m, !m, memref<4x8xf32>
  return
}

// -----

// sched.call C2
!m = memref<4x4xf32>
func.func @option_is_no_number(%x: !m, %y: !m) {
  // expected-error @below {{'sched.call' op needs a flag or a number for `alpha`}}
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %y) options {alpha = "two"} : !m, !m, !m
  return
}

// -----

// sched.call C2
!m = memref<4x4xf32>
func.func @result_among_the_inputs(%x: !m, %y: !m) {
  // expected-error @below {{'sched.call' op takes no input `result`}}
  sched.call "matmul" (lhs = %x, rhs = %x, result = %y) to () : !m, !m, !m
  return
}

// -----

// sched.call C3
!m = memref<4x4xf32>
func.func @not_in_place(%x: !m, %y: !m, %at: memref<4xi32>) {
  // expected-error @below {{'sched.call' op updates `destination` in place, so that must be its first output}}
  sched.call "scatter_add" (destination = %x, indices = %at, updates = %x) to (result = %y)
      : !m, memref<4xi32>, !m, !m
  return
}

// -----

// A call that was accepted does not vouch for one with other options, or other types.
!m = memref<2x4xf32>
!square = memref<2x2xf32>
func.func @other_options(%x: !m, %y: !square) {
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %y) options {transpose_rhs} : !m, !m, !square
  // expected-error @below {{'sched.call' op cannot multiply 2 x 4 by 2 x 4}}
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %y) : !m, !m, !square
  return
}

// -----

!m = memref<2x4xf32>
!square = memref<2x2xf32>
func.func @other_types(%x: !m, %y: !square) {
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %y) options {transpose_rhs} : !m, !m, !square
  // expected-error @below {{'sched.call' op cannot multiply 2 x 4 by 4 x 2 into 2x4xf32}}
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %x) options {transpose_rhs} : !m, !m, !m
  return
}
