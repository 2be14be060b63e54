// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// zero.all_gather C1
!shard = !zero.flat<512 x f32, data 2 sharded>
!whole16 = !zero.flat<512 x bf16, data 2 replicated>
func.func @converts(%x: !shard) {
  // expected-error @below {{'zero.all_gather' op may change only the layout}}
  %0 = zero.all_gather %x : !shard -> !whole16
  return
}

// -----

// zero.all_gather C2
!whole = !zero.flat<512 x f32, data 2 replicated>
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @of_a_partial_sum(%x: !partial) {
  // expected-error @below {{'zero.all_gather' op must turn adjacent axes from sharded to replicated}}
  %0 = zero.all_gather %x : !partial -> !whole
  return
}

// -----

// zero.all_gather C2
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @changes_nothing(%x: !shard) {
  // expected-error @below {{'zero.all_gather' op must turn adjacent axes from sharded to replicated}}
  %0 = zero.all_gather %x : !shard -> !shard
  return
}

// -----

// zero.all_gather C2
func.func @skips_an_axis(%x: !zero.flat<8 x f32, data 2 sharded, data 2 partial, data 2 sharded>) {
  // expected-error @below {{'zero.all_gather' op must turn adjacent axes from sharded to replicated}}
  %0 = zero.all_gather %x
      : !zero.flat<8 x f32, data 2 sharded, data 2 partial, data 2 sharded> -> !zero.flat<8 x f32, data 2 replicated,
      data 2 partial, data 2 replicated>
  return
}

// -----

// zero.reduce_scatter C1
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @shrinks(%x: !partial) {
  // expected-error @below {{'zero.reduce_scatter' op may change only the layout}}
  %0 = zero.reduce_scatter %x : !partial -> !zero.flat<256 x f32, data 2 sharded>
  return
}

// -----

// zero.reduce_scatter C2
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @sums_replicas(%x: !whole) {
  // expected-error @below {{'zero.reduce_scatter' op must turn adjacent axes from partial to sharded}}
  %0 = zero.reduce_scatter %x : !whole -> !shard
  return
}

// -----

// zero.all_reduce C1
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @changes_the_mesh(%x: !partial) {
  // expected-error @below {{'zero.all_reduce' op may change only the layout}}
  %0 = zero.all_reduce %x : !partial -> !zero.flat<512 x f32, data 4 replicated>
  return
}

// -----

// zero.all_reduce C2
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @sums_shards(%x: !shard) {
  // expected-error @below {{'zero.all_reduce' op must turn adjacent axes from partial to replicated}}
  %0 = zero.all_reduce %x : !shard -> !whole
  return
}

// -----

// zero.all_to_all C1
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @moves_to_the_host(%x: !partial) {
  // expected-error @below {{'zero.all_to_all' op may change only the layout}}
  %0 = zero.all_to_all %x : !partial -> !zero.flat<512 x f32, data 2 pieces, host>
  return
}

// -----

// zero.all_to_all C2
!shard = !zero.flat<512 x f32, data 2 sharded>
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @claims_to_add(%x: !partial) {
  // expected-error @below {{'zero.all_to_all' op must turn adjacent axes from partial to pieces}}
  %0 = zero.all_to_all %x : !partial -> !shard
  return
}

// -----

// zero.sum C1
!shard = !zero.flat<512 x f32, data 2 sharded>
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @claims_to_reduce(%x: !partial) {
  // expected-error @below {{'zero.sum' op must keep the layout, apart from adding pieces into shards}}
  %0 = zero.sum %x : (!partial) -> !shard
  return
}

// -----

// zero.sum C2
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @shard_into_whole(%x: !shard, %total: !whole) {
  // expected-error @below {{'zero.sum' op needs a total that is laid out like its result}}
  %0 = zero.sum %x into %total : (!shard, !whole) -> !shard
  return
}

// -----

// zero.communicate C3
func.func @sum_of_indices(%i: tensor<4xi32>) {
  // expected-error @below {{can sum only floats}}
  %0 = zero.communicate all_reduce %i over expert 2 : tensor<4xi32> -> tensor<4xi32>
  return
}
