// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// zero.bucket C5
graph.parameter @a : tensor<16xf32> normal 0.02
// expected-error @below {{'zero.bucket' op needs nested groups that span the last axes of the mesh}}
zero.bucket @b [@a] at [0] keep fetch {sharded, shard_group = 3}
    : !zero.flat<1536 x f32, data 3 replicated, data 2 replicated>

// -----

// zero.bucket C5
graph.parameter @a : tensor<16xf32> normal 0.02
// expected-error @below {{'zero.bucket' op needs nested groups that span the last axes of the mesh}}
zero.bucket @b [@a] at [0] keep fetch {sharded, secondary_group = 4}
    : !zero.flat<1536 x f32, data 3 replicated, data 2 replicated>

// -----

// zero.bucket C5
graph.parameter @a : tensor<16xf32> normal 0.02
// expected-error @below {{'zero.bucket' op needs nested groups that span the last axes of the mesh}}
zero.bucket @b [@a] at [0] keep fetch {sharded, shard_group = 2, secondary_group = 6}
    : !zero.flat<1536 x f32, data 3 replicated, data 2 replicated>

// -----

// zero.shard C1
!from = !zero.flat<512 x f32, data 2 replicated>
!to = !zero.flat<512 x bf16, data 2 sharded>
func.func @converts(%x: !from) {
  // expected-error @below {{'zero.shard' op may change only the layout}}
  %0 = zero.shard %x : !from -> !to
  return
}

// -----

// zero.shard C2
!from = !zero.flat<512 x f32, data 2 partial>
!to = !zero.flat<512 x f32, data 2 sharded>
func.func @of_a_partial_sum(%x: !from) {
  // expected-error @below {{'zero.shard' op must turn adjacent axes from replicated to sharded}}
  %0 = zero.shard %x : !from -> !to
  return
}

// -----

// zero.move C1
!from = !zero.flat<512 x f32, data 2 sharded>
!to = !zero.flat<512 x f32, data 2 sharded, disk>
func.func @skips_the_host(%x: !from) {
  // expected-error @below {{'zero.move' op may change only the place, to or from the host}}
  %0 = zero.move %x : !from -> !to
  return
}

// -----

// zero.move C1
!from = !zero.flat<512 x f32, data 2 sharded, host>
!to = !zero.flat<512 x f32, data 2 sharded, host>
func.func @stays(%x: !from) {
  // expected-error @below {{'zero.move' op may change only the place, to or from the host}}
  %0 = zero.move %x : !from -> !to
  return
}

// -----

// zero.move C1
!from = !zero.flat<512 x f32, data 2 sharded>
!to = !zero.flat<512 x bf16, data 2 sharded, host>
func.func @converts(%x: !from) {
  // expected-error @below {{'zero.move' op may change only the place, to or from the host}}
  %0 = zero.move %x : !from -> !to
  return
}

// -----

// zero.quantize C1
!from = !zero.flat<512 x f32, data 2 sharded>
!to = !zero.flat<512 x bf16, data 2 sharded>
func.func @to_floats(%x: !from) {
  // expected-error @below {{'zero.quantize' op must give blocks and keep the layout}}
  %0 = zero.quantize %x : (!from) -> !to
  return
}

// -----

// zero.quantize C1
!from = !zero.flat<512 x f32, data 2 partial>
!to = !zero.flat<512 x !zero.blocks<256 x i4, f32>, data 2 sharded>
func.func @reduces(%x: !from) {
  // expected-error @below {{'zero.quantize' op must give blocks and keep the layout}}
  %0 = zero.quantize %x : (!from) -> !to
  return
}

// -----

// zero.quantize C2
!from = !zero.flat<512 x f32, data 2 partial>
!to = !zero.flat<512 x !zero.blocks<256 x i4, f32>, data 2 partial>
func.func @splits_a_block(%x: !from) {
  // expected-error @below {{'zero.quantize' op needs parts of whole blocks}}
  %0 = zero.quantize %x {rows = 2, columns = 2} : (!from) -> !to
  return
}

// -----

// zero.quantize C3
!from = !zero.flat<512 x f32, data 2 partial>
!to = !zero.flat<512 x !zero.blocks<256 x i4, f32>, data 2 partial>
func.func @without_its_state(%x: !from) {
  // expected-error @below {{'zero.quantize' op names no quantised feedback state that is laid out like its result}}
  %0 = zero.quantize %x {feedback = @error} : (!from) -> !to
  return
}

// -----

// zero.quantize C3
!from = !zero.flat<512 x f32, data 2 partial>
!to = !zero.flat<512 x !zero.blocks<256 x i4, f32>, data 2 partial>
graph.parameter @a : tensor<16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !zero.flat<512 x f32, data 2 replicated>
zero.state @error feedback of @b : !zero.flat<512 x !zero.blocks<256 x i8, f32>, data 2 sharded>
func.func @with_a_shards_state(%x: !from) {
  // expected-error @below {{'zero.quantize' op names no quantised feedback state that is laid out like its result}}
  %0 = zero.quantize %x {feedback = @error} : (!from) -> !to
  return
}

// -----

// zero.sum C3
!from = !zero.flat<512 x f32, data 2 sharded>
!to = !zero.flat<512 x !zero.blocks<256 x i8, f32>, data 2 sharded>
func.func @quantises(%x: !from) {
  // expected-error @below {{'zero.sum' op cannot hold its total in a quantised type}}
  %0 = zero.sum %x : (!from) -> !to
  return
}

// -----

// zero.sum C3
!floats = !zero.flat<512 x f32, data 2 sharded>
!blocks = !zero.flat<512 x !zero.blocks<256 x i8, f32>, data 2 sharded>
func.func @into_blocks(%x: !floats, %total: !blocks) {
  // expected-error @below {{'zero.sum' op cannot hold its total in a quantised type}}
  %0 = zero.sum %x into %total : (!floats, !blocks) -> !floats
  return
}
