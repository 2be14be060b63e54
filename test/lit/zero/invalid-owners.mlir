// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// zero.orthogonalize C1
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @muon_given_a_shard(%x: !shard) {
  // expected-error @below {{'zero.orthogonalize' op needs a whole, reduced matrix on one owner, not '!zero.flat<512 x f32, data 2 sharded>'}}
  %0 = zero.orthogonalize %x : !shard
  return
}

// -----

// zero.orthogonalize C1
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @muon_given_a_partial_sum(%x: !partial) {
  // expected-error @below {{'zero.orthogonalize' op needs a whole, reduced matrix on one owner, not '!zero.flat<512 x f32, data 2 partial>'}}
  %0 = zero.orthogonalize %x : !partial
  return
}

// -----

// zero.orthogonalize C1
func.func @muon_given_a_local_gradient(%x: tensor<16x16xf32>) {
  // expected-error @below {{'zero.orthogonalize' op needs a whole, reduced matrix on one owner, not 'tensor<16x16xf32>'}}
  %0 = zero.orthogonalize %x : tensor<16x16xf32>
  return
}

// -----

// zero.orthogonalize C1
func.func @muon_given_a_vector(%x: !zero.owned<tensor<16xf32> on 0>) {
  // expected-error @below {{'zero.orthogonalize' op needs a whole, reduced matrix on one owner, not '!zero.owned<tensor<16xf32> on 0>'}}
  %0 = zero.orthogonalize %x : !zero.owned<tensor<16xf32> on 0>
  return
}

// -----

// zero.to_owners C1
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @an_offset_too_many(%x: !shard) {
  // expected-error @below {{'zero.to_owners' op needs a bucket, an offset and a name for each tensor}}
  %0 = zero.to_owners %x at [0, 256] of [@a] : (!shard) -> !zero.owned<tensor<16x16xf32> on 0>
  return
}

// -----

// zero.to_owners C1
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @overruns(%x: !shard) {
  // expected-error @below {{'zero.to_owners' op needs each tensor within its bucket and of its element type}}
  %0 = zero.to_owners %x at [512] of [@a] : (!shard) -> !zero.owned<tensor<16x16xf32> on 0>
  return
}

// -----

// zero.to_owners C2
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @unreduced(%x: !partial) {
  // expected-error @below {{'zero.to_owners' op needs a reduced value, not the partial sum '!zero.flat<512 x f32, data 2 partial>'}}
  %0 = zero.to_owners %x at [0] of [@a] : (!partial) -> !zero.owned<tensor<16x16xf32> on 0>
  return
}

// -----

// zero.to_owners C3
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @one_owner_twice(%x: !shard) {
  // expected-error @below {{'zero.to_owners' op needs owners that are distinct ranks of the mesh}}
  %0:2 = zero.to_owners %x, %x at [0, 256] of [@a, @c]
      : (!shard, !shard) -> (!zero.owned<tensor<16x16xf32> on 0>,
      !zero.owned<tensor<16x16xf32> on 0>)
  return
}

// -----

// zero.to_owners C3
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @no_such_rank(%x: !shard) {
  // expected-error @below {{'zero.to_owners' op needs owners that are distinct ranks of the mesh}}
  %0 = zero.to_owners %x at [0] of [@a] : (!shard) -> !zero.owned<tensor<16x16xf32> on 2>
  return
}

// -----

// zero.from_owners C1
!shard16 = !zero.flat<512 x bf16, data 2 sharded>
func.func @converts(%m: !zero.owned<tensor<16x16xf32> on 0>, %x: !shard16) {
  // expected-error @below {{'zero.from_owners' op needs each tensor within its bucket and of its element type}}
  %0 = zero.from_owners %m into %x [0] at [0] of [@a]
      : !zero.owned<tensor<16x16xf32> on 0> into !shard16 -> !shard16
  return
}

// -----

// zero.from_owners C2
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @unreduced(%m: !zero.owned<tensor<16x16xf32> on 0>, %x: !partial) {
  // expected-error @below {{'zero.from_owners' op needs a reduced value, not the partial sum '!zero.flat<512 x f32, data 2 partial>'}}
  %0 = zero.from_owners %m into %x [0] at [0] of [@a]
      : !zero.owned<tensor<16x16xf32> on 0> into !partial -> !partial
  return
}

// -----

// zero.from_owners C3
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @no_such_rank(%m: !zero.owned<tensor<16x16xf32> on 2>, %x: !shard) {
  // expected-error @below {{'zero.from_owners' op needs owners that are distinct ranks of the mesh}}
  %0 = zero.from_owners %m into %x [0] at [0] of [@a]
      : !zero.owned<tensor<16x16xf32> on 2> into !shard -> !shard
  return
}

// -----

// zero.from_owners C4
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @no_such_destination(%m: !zero.owned<tensor<16x16xf32> on 0>, %x: !shard) {
  // expected-error @below {{'zero.from_owners' op must name its destinations and give them back}}
  %0 = zero.from_owners %m into %x [1] at [0] of [@a]
      : !zero.owned<tensor<16x16xf32> on 0> into !shard -> !shard
  return
}

// -----

// zero.from_owners C4
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @other_result(%m: !zero.owned<tensor<16x16xf32> on 0>, %x: !shard) {
  // expected-error @below {{'zero.from_owners' op must name its destinations and give them back}}
  %0 = zero.from_owners %m into %x [0] at [0] of [@a]
      : !zero.owned<tensor<16x16xf32> on 0> into !shard -> !whole
  return
}

// -----

// zero.on_owner C1
func.func @other_argument(%m: !zero.owned<tensor<16x16xf32> on 0>) {
  // expected-error @below {{'zero.on_owner' op needs a body that takes and yields 'tensor<16x16xf32>'}}
  %0 = zero.on_owner %m : !zero.owned<tensor<16x16xf32> on 0> {
  ^bb0(%x: tensor<256xf32>):
    zero.yield %x : tensor<256xf32>
  }
  return
}

// -----

// zero.on_owner C2
!whole = !zero.flat<512 x f32, data 2 replicated>
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @communicates(%m: !zero.owned<tensor<16x16xf32> on 0>) {
  %0 = zero.on_owner %m : !zero.owned<tensor<16x16xf32> on 0> {
  ^bb0(%x: tensor<16x16xf32>):
    // expected-error @below {{'zero.pack' op cannot run on one rank alone}}
    %1 = zero.pack %x at [0] : (tensor<16x16xf32>) -> !partial
    %2 = zero.all_reduce %1 : !partial -> !whole
    zero.yield %x : tensor<16x16xf32>
  }
  return
}
