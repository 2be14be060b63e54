// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// zero.apply C1
!whole = !zero.flat<512 x f32, data 2 replicated>
!partial = !zero.flat<512 x f32, data 2 partial>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
func.func @unreduced(%g: !partial) {
  // expected-error @below {{'zero.apply' op needs a bucket and a reduced gradient sharded as it is}}
  zero.apply @b, %g : !partial
  return
}

// -----

// zero.apply C1
!whole = !zero.flat<512 x f32, data 2 replicated>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
func.func @unsharded(%g: !whole) {
  // expected-error @below {{'zero.apply' op needs a bucket and a reduced gradient sharded as it is}}
  zero.apply @b, %g : !whole
  return
}

// -----

// zero.statistics C1
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @norm_of_a_partial_sum(%g: !partial) {
  // expected-error @below {{'zero.statistics' op needs a reduced value, not the partial sum '!zero.flat<512 x f32, data 2 partial>'}}
  %0 = zero.statistics %g : (!partial) -> !zero.flat<18 x i64, data 2 partial>
  return
}

// -----

// zero.statistics C1
!pieces = !zero.flat<512 x f32, data 2 pieces>
func.func @norm_of_pieces(%g: !pieces) {
  // expected-error @below {{'zero.statistics' op needs a reduced value, not the partial sum '!zero.flat<512 x f32, data 2 pieces>'}}
  %0 = zero.statistics %g : (!pieces) -> !zero.flat<18 x i64, data 2 partial>
  return
}

// -----

// zero.statistics C2
!shard = !zero.flat<512 x f32, data 2 sharded>
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @in_floats(%g: !shard) {
  // expected-error @below {{'zero.statistics' op must give a partial sum of i64}}
  %0 = zero.statistics %g : (!shard) -> !partial
  return
}

// -----

// zero.decide C1
func.func @each_rank_alone(%s: !zero.flat<18 x i64, data 2 partial>) {
  // expected-error @below {{'zero.decide' op needs replicated statistics, or the ranks would decide differently}}
  %0 = zero.decide %s : !zero.flat<18 x i64, data 2 partial>
  return
}

// -----

// zero.update C1
!shard = !zero.flat<512 x f32, data 2 sharded>
!partial = !zero.flat<512 x f32, data 2 partial>
func.func @unreduced(%g: !partial, %s: !shard, %d: !zero.decision) {
  // expected-error @below {{'zero.update' op needs a reduced value, not the partial sum '!zero.flat<512 x f32, data 2 partial>'}}
  %0:1 = zero.update muon_apply %g to %s by %d : !partial to !shard -> !shard
  return
}

// -----

// zero.update C2
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @one_moment_short(%g: !shard, %s: !shard, %d: !zero.decision) {
  // expected-error @below {{'zero.update' op needs 3 buffers of state, in float32 or as quantised moments}}
  %0:2 = zero.update adamw %g to %s, %s by %d : !shard to !shard, !shard -> !shard, !shard
  return
}

// -----

// zero.update C2
!shard = !zero.flat<512 x f32, data 2 sharded>
!shard16 = !zero.flat<512 x bf16, data 2 sharded>
func.func @state_in_bf16(%g: !shard, %s: !shard16, %d: !zero.decision) {
  // expected-error @below {{'zero.update' op needs 2 buffers of state, in float32 or as quantised moments}}
  %0:2 = zero.update sgd %g to %s, %s by %d : !shard to !shard16, !shard16 -> !shard16, !shard16
  return
}

// -----

// zero.update C3
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
func.func @whole_state_for_a_shard(%g: !shard, %s: !whole, %d: !zero.decision) {
  // expected-error @below {{'zero.update' op must give its state and at most a copy, all laid out like the gradient}}
  %0:1 = zero.update muon_apply %g to %s by %d : !shard to !whole -> !whole
  return
}

// -----

// zero.update C3
!shard = !zero.flat<512 x f32, data 2 sharded>
!shard16 = !zero.flat<512 x bf16, data 2 sharded>
func.func @copy_before_state(%g: !shard, %s: !shard, %d: !zero.decision) {
  // expected-error @below {{'zero.update' op must give its state and at most a copy, all laid out like the gradient}}
  %0:2 = zero.update muon_apply %g to %s by %d : !shard to !shard -> !shard16, !shard
  return
}

// -----

// zero.update C3
!shard = !zero.flat<512 x f32, data 2 sharded>
!shard16 = !zero.flat<512 x bf16, data 2 sharded>
func.func @two_copies(%g: !shard, %s: !shard, %d: !zero.decision) {
  // expected-error @below {{'zero.update' op must give its state and at most a copy, all laid out like the gradient}}
  %0:3 = zero.update muon_apply %g to %s by %d : !shard to !shard -> !shard, !shard16, !shard16
  return
}
