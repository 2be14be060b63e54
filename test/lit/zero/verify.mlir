// RUN: zerocc-opt %s --split-input-file --zero-verify --verify-diagnostics

// This is sound.
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
zero.state @b.master master of @b : !shard
zero.state @b.weights copy of @b : !whole

func.func @step(%g: !shard, %d: !zero.decision) {
  %old = zero.load @b.master : !shard
  %new = zero.update muon_apply %g to %old by %d : !shard to !shard -> !shard
  zero.store @b.master, %new : !shard
  %whole = zero.all_gather %new : !shard -> !whole
  zero.store @b.weights, %whole : !whole
  return
}

// -----

!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
zero.state @b.master master of @b : !shard
zero.state @b.weights copy of @b : !whole

// expected-error @below {{@init leaves @b.weights stale}}
func.func @init() {
  return
}

// -----

!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
zero.state @b.master master of @b : !shard
zero.state @b.weights copy of @b : !whole

// expected-error @below {{@step leaves @b.weights stale}}
func.func @step(%g: !shard, %d: !zero.decision) {
  %old = zero.load @b.master : !shard
  %new = zero.update muon_apply %g to %old by %d : !shard to !shard -> !shard
  zero.store @b.master, %new : !shard
  return
}

// -----

// The copy is made of the old master.
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
zero.state @b.master master of @b : !shard
zero.state @b.weights copy of @b : !whole

func.func @step(%g: !shard, %d: !zero.decision) {
  %early = zero.load @b.master : !shard
  %whole = zero.all_gather %early : !shard -> !whole
  %old = zero.load @b.master : !shard
  %new = zero.update muon_apply %g to %old by %d : !shard to !shard -> !shard
  zero.store @b.master, %new : !shard
  // expected-error @below {{'zero.store' op is not derived from the bucket's current storage}}
  zero.store @b.weights, %whole : !whole
  return
}

// -----

// The copy is made of itself.
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
zero.state @b.master master of @b : !shard
zero.state @b.weights copy of @b : !whole

func.func @init() {
  %whole = zero.load @b.weights : !whole
  // expected-error @below {{'zero.store' op is not derived from the bucket's current storage}}
  zero.store @b.weights, %whole : !whole
  return
}

// -----

!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
zero.state @b.master master of @b : !shard

func.func @step(%g: !shard, %d: !zero.decision) {
  %old = zero.load @b.master : !shard
  %new = zero.update muon_apply %g to %old by %d : !shard to !shard -> !shard
  zero.store @b.master, %new : !shard
  // expected-error @below {{'zero.store' op stores a state for the second time}}
  zero.store @b.master, %g : !shard
  return
}

// -----

// The update is in place, so the old master is gone.
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
zero.state @b.master master of @b : !shard

func.func @step(%g: !shard, %d: !zero.decision) {
  // expected-error @below {{'zero.load' op is used after its state has been overwritten}}
  %old = zero.load @b.master : !shard
  %new = zero.update muon_apply %g to %old by %d : !shard to !shard -> !shard
  zero.store @b.master, %new : !shard
  %whole = zero.all_gather %old : !shard -> !whole
  return
}

// -----

// So is a view of the old copy.
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
zero.state @b.master master of @b : !shard
zero.state @b.weights copy of @b : !whole

func.func @step(%g: !shard, %d: !zero.decision) {
  // expected-error @below {{'zero.load' op is used after its state has been overwritten}}
  %stale = zero.load @b.weights : !whole
  %a = zero.view %stale[0] : (!whole) -> tensor<16x16xf32>
  %old = zero.load @b.master : !shard
  %new = zero.update muon_apply %g to %old by %d : !shard to !shard -> !shard
  zero.store @b.master, %new : !shard
  %whole = zero.all_gather %new : !shard -> !whole
  zero.store @b.weights, %whole : !whole
  %0 = graph.matmul %a, %a : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  return
}
