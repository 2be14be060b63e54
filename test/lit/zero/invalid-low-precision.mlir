// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// zero.bucket C7
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stored = f8E4M3FN}
// expected-error @below {{must be stored as its parameters are}}
zero.bucket @b [@a] at [0] keep fetch {sharded} : !zero.flat<512 x f32, data 2 replicated>

// -----

// zero.bucket C7
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stored = !zero.blocks<64 x i4, i8, nf4>}
// expected-error @below {{or only in blocks}}
zero.bucket @b [@a] at [0] keep fetch {sharded, stored = !zero.blocks<64 x i4, i8, nf4>} : !zero.flat<512 x f32, data 2 replicated>

// -----

// zero.bucket C8
graph.parameter @a : tensor<16x16xf32> normal 0.02 
// expected-error @below {{needs scaled tensors within it}}
zero.bucket @b [@a] at [0] keep fetch {sharded, scaled = array<i64: 0, 1024, 256>} : !zero.flat<512 x f32, data 2 replicated>

// -----

// !zero.blocks C1
// expected-error @below {{a float scale of whole bytes}}
func.func private @f(!zero.blocks<64 x i4, i8>)

// -----

// zero.view C2
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stored = f8E4M3FN}
zero.bucket @b [@a] at [0] keep fetch {sharded, stored = f8E4M3FN, scaled = array<i64: 0, 256, 256>} : !whole
func.func @f(%x: !zero.flat<512 x !zero.blocks<64 x i4, i8, nf4>, data 2 replicated>) {
  // expected-error @below {{must lie within its source}}
  %0 = zero.view %x[256] : (!zero.flat<512 x !zero.blocks<64 x i4, i8, nf4>, data 2 replicated>) -> tensor<2x132xi8>
  return
}

// -----

// zero.maxima C1
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stored = f8E4M3FN}
zero.bucket @b [@a] at [0] keep fetch {sharded, stored = f8E4M3FN, scaled = array<i64: 0, 256, 256>} : !whole
func.func @f(%x: !whole) {
  // expected-error @below {{its shard, to be cast}}
  %0 = zero.maxima %x of @b at 0 : (!whole) -> !zero.flat<2 x f32, data 2 sharded>
  return
}

// -----

// zero.maxima C2
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stored = f8E4M3FN}
zero.bucket @b [@a] at [0] keep fetch {sharded, stored = f8E4M3FN, scaled = array<i64: 0, 256, 256>} : !whole
func.func @f(%x: !shard) {
  // expected-error @below {{room for its maxima}}
  %0 = zero.maxima %x of @b at 1 : (!shard) -> !zero.flat<2 x f32, data 2 sharded>
  return
}

// -----

// zero.maxima C2
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stored = f8E4M3FN}
zero.bucket @b [@a] at [0] keep fetch {sharded, stored = f8E4M3FN, scaled = array<i64: 0, 256, 256>} : !whole
func.func @f(%x: !shard) {
  // expected-error @below {{must give the type of the earlier maxima}}
  %0 = zero.maxima %x of @b at 0 into %x : (!shard, !shard) -> !zero.flat<2 x f32, data 2 sharded>
  return
}

// -----

// zero.cast C1
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stored = f8E4M3FN}
zero.bucket @b [@a] at [0] keep fetch {sharded, stored = f8E4M3FN, scaled = array<i64: 0, 256, 256>} : !whole
func.func @f(%x: !shard, %m: !zero.flat<2 x f32, data 2 replicated>) {
  // expected-error @below {{must give its weights in E4M3}}
  %0:2 = zero.cast %x of @b within %m at 0 : (!shard, !zero.flat<2 x f32, data 2 replicated>) -> (!shard, !zero.flat<4 x f32, data 2 replicated>)
  return
}

// -----

// zero.cast C2
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stored = f8E4M3FN}
zero.bucket @b [@a] at [0] keep fetch {sharded, stored = f8E4M3FN, scaled = array<i64: 0, 256, 256>} : !whole
func.func @f(%x: !shard, %m: !zero.flat<2 x f32, data 2 sharded>) {
  // expected-error @below {{needs maxima of f32 that are replicated}}
  %0:2 = zero.cast %x of @b within %m at 0
      : (!shard, !zero.flat<2 x f32, data 2 sharded>) -> (!zero.flat<512 x f8E4M3FN, data 2 sharded>, !zero.flat<4 x f32, data 2 replicated>)
  return
}

// -----

// graph.read C1
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stored = f8E4M3FN}
zero.bucket @b [@a] at [0] keep fetch {sharded, stored = f8E4M3FN, scaled = array<i64: 0, 256, 256>} : !whole
func.func @f() {
  // expected-error @below {{names no parameter of type}}
  %0 = graph.read @a : tensor<16x16xf8E5M2>
  return
}

// -----

// graph.scales C1
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stored = f8E4M3FN}
zero.bucket @b [@a] at [0] keep fetch {sharded, stored = f8E4M3FN, scaled = array<i64: 0, 256, 256>} : !whole
func.func @f() {
  // expected-error @below {{names no parameter that is stored}}
  %0 = graph.scales @b : tensor<1xf32>
  return
}

// -----

// graph.stack C2
graph.parameter @a : tensor<16x16xf32> normal 0.02 {stacked, small_moments}
graph.parameter @b : tensor<16x16xf32> normal 0.02 {stacked}
// expected-error @below {{needs matrices that are trained alike}}
graph.stack @ab [@a, @b] : tensor<32x16xf32>
