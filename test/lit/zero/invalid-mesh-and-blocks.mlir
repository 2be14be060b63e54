// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// Named axes, collectives on activations, and stored types.

// expected-error @below {{an axis is node, data, expert or sequence}}
!t = !zero.flat<8 x f32, pipeline 2 sharded>

// -----

// expected-error @below {{the 'data' axes must be adjacent}}
!t = !zero.flat<8 x f32, data 2 sharded, expert 2 sharded, data 2 sharded>

// -----

// expected-error @below {{the elements must be floats, i64 or !zero.blocks}}
!t = !zero.flat<512 x i8, data 2 sharded>

// -----

// expected-error @below {{a shard of 128 elements is not whole blocks}}
!t = !zero.flat<256 x !zero.blocks<256 x i8, f32>, data 2 sharded>

// -----

// expected-error @below {{blocks need a format of 4 or 8 bits}}
!t = !zero.blocks<256 x i16, f32>

// -----

// expected-error @below {{and a float scale of whole bytes}}
!t = !zero.blocks<256 x i8, i32>

// -----

// expected-error @below {{a block size must be even and divide 256}}
!t = !zero.blocks<96 x i8, f32>

// -----

graph.parameter @a : tensor<7xf32> normal 0.02
// expected-error @below {{can store only frozen weights}}
zero.bucket @b [@a] at [0] keep fetch {sharded, quantized_storage, quantized_weights = !zero.blocks<256 x i8, f32>} : !zero.flat<512 x f32, data 2 replicated>

// -----

graph.parameter @a : tensor<7xf32> normal 0.02 {frozen}
zero.bucket @b [@a] at [0] keep always : !zero.flat<512 x f32, data 2 replicated>
func.func @f() {
  // expected-error @below {{needs a bucket and its gradient}}
  zero.await_gradient @b
  return
}

// -----

func.func @f(%x: tensor<6x4xf32>) {
  // expected-error @below {{must run over 'expert' or 'sequence'}}
  %y = zero.communicate all_reduce %x over data 2 : tensor<6x4xf32> -> tensor<6x4xf32>
  return
}

// -----

func.func @f(%x: tensor<6x4xf32>) {
  // expected-error @below {{has shapes that do not fit}}
  %y = zero.communicate all_gather %x over sequence 2 : tensor<6x4xf32> -> tensor<6x8xf32>
  return
}

// -----

func.func @f(%x: tensor<6x4xf32>) {
  // expected-error @below {{has shapes that do not fit}}
  %y = zero.communicate all_to_all %x over expert 4 : tensor<6x4xf32> -> tensor<6x4xf32>
  return
}
