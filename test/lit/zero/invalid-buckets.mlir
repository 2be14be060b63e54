// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// !zero.flat C1: no axis
// expected-error @below {{a mesh needs an axis, and each axis a rank}}
func.func private @f(!zero.flat<512 x f32>)

// -----

// !zero.flat C1: no rank
// expected-error @below {{a mesh needs an axis, and each axis a rank}}
func.func private @f(!zero.flat<512 x f32, data 0 sharded>)

// -----

// !zero.flat C2
// expected-error @below {{512 elements do not divide among 6 shards}}
func.func private @f(!zero.flat<512 x f32, data 2 sharded, data 3 pieces>)

// -----

// zero.bucket C1: an unknown parameter
!whole = !zero.flat<512 x f32, data 2 replicated>
// expected-error @below {{'zero.bucket' op needs parameters of its type, all frozen or none, and an offset for each}}
zero.bucket @b [@a] at [0] keep always : !whole

// -----

// zero.bucket C1: another element type
!whole16 = !zero.flat<512 x bf16, data 2 replicated>
graph.parameter @a : tensor<16x16xf32> normal 0.02
// expected-error @below {{'zero.bucket' op needs parameters of its type, all frozen or none, and an offset for each}}
zero.bucket @b [@a] at [0] keep always : !whole16

// -----

// zero.bucket C1: frozen and trainable
!whole = !zero.flat<512 x f32, data 2 replicated>
graph.parameter @a : tensor<16x16xf32> normal 0.02
graph.parameter @c : tensor<16xf32> constant 0.0 {frozen}
// expected-error @below {{'zero.bucket' op needs parameters of its type, all frozen or none, and an offset for each}}
zero.bucket @b [@a, @c] at [0, 256] keep always : !whole

// -----

// zero.bucket C1: an offset too many
!whole = !zero.flat<512 x f32, data 2 replicated>
graph.parameter @a : tensor<16x16xf32> normal 0.02
// expected-error @below {{'zero.bucket' op needs parameters of its type, all frozen or none, and an offset for each}}
zero.bucket @b [@a] at [0, 256] keep always : !whole

// -----

// zero.bucket C2: off a block boundary
!whole = !zero.flat<512 x f32, data 2 replicated>
graph.parameter @a : tensor<16x16xf32> normal 0.02
// expected-error @below {{'zero.bucket' op needs its parameters at block boundaries, in order and within it}}
zero.bucket @b [@a] at [16] keep always : !whole

// -----

// zero.bucket C2: overlapping
!whole = !zero.flat<512 x f32, data 2 replicated>
graph.parameter @a : tensor<16x16xf32> normal 0.02
graph.parameter @c : tensor<16xf32> constant 0.0
// expected-error @below {{'zero.bucket' op needs its parameters at block boundaries, in order and within it}}
zero.bucket @b [@a, @c] at [0, 0] keep always : !whole

// -----

// zero.bucket C2: overrunning
!whole = !zero.flat<512 x f32, data 2 replicated>
graph.parameter @a : tensor<16x16xf32> normal 0.02
// expected-error @below {{'zero.bucket' op needs its parameters at block boundaries, in order and within it}}
zero.bucket @b [@a] at [512] keep always : !whole

// -----

// zero.bucket C3: not replicated
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
// expected-error @below {{'zero.bucket' op needs a replicated type that gives every rank whole blocks}}
zero.bucket @b [@a] at [0] keep always : !shard

// -----

// zero.bucket C3: half a block on each rank
graph.parameter @a : tensor<16x16xf32> normal 0.02
// expected-error @below {{'zero.bucket' op needs a replicated type that gives every rank whole blocks}}
zero.bucket @b [@a] at [0] keep always : !zero.flat<256 x f32, data 2 replicated>

// -----

// zero.bucket C4
!whole = !zero.flat<512 x f32, data 2 replicated>
graph.parameter @a : tensor<16x16xf32> normal 0.02
// expected-error @below {{'zero.bucket' op must keep its weights always, since it is not sharded}}
zero.bucket @b [@a] at [0] keep step : !whole

// -----

// zero.fetch C1
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
func.func @of_a_shard() {
  // expected-error @below {{'zero.fetch' op needs a bucket and its type}}
  %0 = zero.fetch @b : !shard
  return
}

// -----

// zero.view C1
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @into_a_shard(%x: !shard) {
  // expected-error @below {{'zero.view' op needs a whole, replicated source}}
  %0 = zero.view %x[0] : (!shard) -> tensor<16xf32>
  return
}

// -----

// zero.view C2
!whole = !zero.flat<512 x f32, data 2 replicated>
func.func @overruns(%x: !whole) {
  // expected-error @below {{'zero.view' op must lie within its source and have its element type}}
  %0 = zero.view %x[500] : (!whole) -> tensor<16xf32>
  return
}

// -----

// zero.view C2
!whole = !zero.flat<512 x f32, data 2 replicated>
func.func @converts(%x: !whole) {
  // expected-error @below {{'zero.view' op must lie within its source and have its element type}}
  %0 = zero.view %x[0] : (!whole) -> tensor<16xbf16>
  return
}

// -----

// zero.pack C1
!whole = !zero.flat<512 x f32, data 2 replicated>
func.func @claims_to_be_reduced(%x: tensor<16xf32>) {
  // expected-error @below {{'zero.pack' op must give a partial sum}}
  %0 = zero.pack %x at [0] : (tensor<16xf32>) -> !whole
  return
}

// -----

// zero.pack C2
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @overlaps(%x: tensor<16xf32>) {
  // expected-error @below {{'zero.pack' op needs tensors of its element type, in order and within it}}
  %0 = zero.pack %x, %x at [0, 8] : (tensor<16xf32>, tensor<16xf32>) -> !partial
  return
}

// -----

// zero.pack C2
!partial16 = !zero.flat<512 x bf16, data 2 partial>
func.func @converts(%x: tensor<16xf32>) {
  // expected-error @below {{'zero.pack' op needs tensors of its element type, in order and within it}}
  %0 = zero.pack %x at [0] : (tensor<16xf32>) -> !partial16
  return
}

// -----

// zero.contribute C1
!whole = !zero.flat<512 x f32, data 2 replicated>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
func.func @already_reduced(%g: !whole) {
  // expected-error @below {{'zero.contribute' op needs a bucket and a partial sum of its size}}
  zero.contribute @b, %g : !whole
  return
}

// -----

// zero.state C1
!whole = !zero.flat<512 x f32, data 2 replicated>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
// expected-error @below {{'zero.state' op needs a bucket and its size}}
zero.state @s master of @b : !zero.flat<1024 x f32, data 2 sharded>

// -----

// zero.state C2
!whole = !zero.flat<512 x f32, data 2 replicated>
!partial = !zero.flat<512 x f32, data 2 partial>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
// expected-error @below {{'zero.state' op cannot hold a partial sum}}
zero.state @s moment of @b : !partial

// -----

// zero.load C1
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
zero.state @b.master master of @b : !shard
func.func @shard_as_whole() {
  // expected-error @below {{'zero.load' op names no state of type '!zero.flat<512 x f32, data 2 replicated>'}}
  %0 = zero.load @b.master : !whole
  return
}

// -----

// zero.store C1
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
!shard16 = !zero.flat<512 x bf16, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
zero.state @b.master master of @b : !shard
func.func @rounded_master(%x: !shard16) {
  // expected-error @below {{'zero.store' op names no state of type '!zero.flat<512 x bf16, data 2 sharded>'}}
  zero.store @b.master, %x : !shard16
  return
}

// -----

// zero.save C1
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
func.func @only_a_shard(%x: !shard) {
  // expected-error @below {{'zero.save' op needs a bucket and its whole weights}}
  zero.save @b, %x : !shard
  return
}

// -----

// zero.bucket C3: one rank's experts, as though all had the same
graph.parameter @a : tensor<2x16x16xf32> normal 0.02 {parts = 2 : i64}
// expected-error @below {{must be distinct on as many ranks as its parameters have parts}}
zero.bucket @b [@a] at [0] keep always : !zero.flat<512 x f32, expert 2 replicated>
