// RUN: zerocc-opt %s --sched-lower | FileCheck %s

// CHECK: sched.global @b.master masters {sched.bucket = @b} : memref<256xf32>
// CHECK: sched.global @b.weights weights {derived, sched.bucket = @b} : memref<512xf32>
!whole = !zero.flat<512 x f32, data 2 replicated>
!shard = !zero.flat<512 x f32, data 2 sharded>
!partial = !zero.flat<512 x f32, data 2 partial>
graph.parameter @a : tensor<16x16xf32> normal 0.02
zero.mesh [data 2] stage 3
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
zero.state @b.master master of @b : !shard
zero.state @b.weights copy of @b : !whole

// CHECK-LABEL: func @gather_writes_the_state_and_matmul_reads_it_there
// CHECK-DAG: %[[MASTER:.+]] = sched.get @b.master
// CHECK-DAG: %[[WEIGHTS:.+]] = sched.get @b.weights
// CHECK-NEXT: sched.collective all_gather %[[MASTER]] to %[[WEIGHTS]] {bucket = @b, group_size = 2
// CHECK-NEXT: %[[A:.+]] = sched.view %[[WEIGHTS]][1024]
// CHECK-NEXT: sched.alloc activations
// CHECK-NEXT: sched.call "matmul" (lhs = %[[A]], rhs = %[[A]])
func.func @gather_writes_the_state_and_matmul_reads_it_there() {
  %shard = zero.load @b.master : !shard
  %whole = zero.all_gather %shard of @b : !shard -> !whole
  zero.store @b.weights, %whole : !whole
  %a = zero.view %whole[256] : (!whole) -> tensor<16x16xf32>
  %0 = graph.matmul %a, %a : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  return
}

// CHECK-LABEL: func @gradient_adds_up_in_its_bucket_and_padding_is_cleared
// CHECK: %[[BUCKET:.+]] = sched.alloc gradients : memref<512xf32>
// CHECK-NEXT: %[[G:.+]] = sched.view %[[BUCKET]][0]
// CHECK-NEXT: sched.call "matmul" (lhs = %[[X:[^,]+]], rhs = %[[X]]) to (result = %[[G]]) :
// CHECK-NEXT: sched.call "matmul" (lhs = %[[X]], rhs = %[[X]], addend = %[[G]]) to (result = %[[G]]) :
// CHECK-NEXT: %[[PADDING:.+]] = sched.view %[[BUCKET]][1024] {{.*}} to memref<1024xi8>
// CHECK-NEXT: sched.clear %[[PADDING]]
// CHECK-NEXT: return
func.func @gradient_adds_up_in_its_bucket_and_padding_is_cleared() {
  %x = graph.constant dense<1.0> : tensor<16x16xf32>
  %0 = graph.matmul %x, %x : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %1 = graph.matmul %x, %x plus %0
      : (tensor<16x16xf32>, tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %2 = zero.pack %1 at [0] : (tensor<16x16xf32>) -> !partial
  return
}

// CHECK-LABEL: func @shared_gradient_is_copied_to_its_second_place
// CHECK: %[[FIRST:.+]] = sched.view %[[BUCKET:.+]][0]
// CHECK-NEXT: sched.call "matmul" ({{.+}}) to (result = %[[FIRST]]) :
// CHECK-NEXT: %[[SECOND:.+]] = sched.view %[[BUCKET]][1024]
// CHECK-NEXT: sched.copy %[[FIRST]], %[[SECOND]]
func.func @shared_gradient_is_copied_to_its_second_place() {
  %x = graph.constant dense<1.0> : tensor<16x16xf32>
  %0 = graph.matmul %x, %x : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %1 = zero.pack %0, %0 at [0, 256] : (tensor<16x16xf32>, tensor<16x16xf32>) -> !partial
  return
}

// CHECK-LABEL: func @addend_that_is_needed_again_is_not_overwritten
// CHECK: sched.call "matmul" (lhs = %[[X:[^,]+]], rhs = %[[X]]) to (result = %[[ADDEND:.+]]) :
// CHECK-NEXT: %[[OUT:.+]] = sched.alloc
// CHECK-NEXT: sched.call "matmul" (lhs = %[[X]], rhs = %[[X]], addend = %[[ADDEND]]) to (result = %[[OUT]]) :
func.func @addend_that_is_needed_again_is_not_overwritten() {
  %x = graph.constant dense<1.0> : tensor<16x16xf32>
  %0 = graph.matmul %x, %x : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %1 = graph.matmul %x, %x plus %0
      : (tensor<16x16xf32>, tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %2 = graph.matmul %0, %1 : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  return
}

// CHECK-LABEL: func @scatter_into_a_constant_copies_it_first
// CHECK: %[[OUT:.+]] = sched.alloc
// CHECK-NEXT: sched.copy %[[X:.+]], %[[OUT]]
// CHECK-NEXT: sched.call "scatter_add" (destination = %[[OUT]], indices = %{{.+}}, updates = %[[X]]) to (result = %[[OUT]])
func.func @scatter_into_a_constant_copies_it_first() {
  %x = graph.constant dense<1.0> : tensor<16x16xf32>
  %at = graph.constant dense<0> : tensor<16xi32>
  %0 = graph.scatter_add %x, %at, %x
      : (tensor<16x16xf32>, tensor<16xi32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  return
}

// CHECK-LABEL: func @rows_are_joined_in_place
// CHECK: %[[JOINED:.+]] = sched.alloc activations : memref<32x16xf32>
// CHECK-NEXT: %[[TOP:.+]] = sched.view %[[JOINED]][0]
// CHECK-NEXT: sched.call "matmul" ({{.+}}) to (result = %[[TOP]]) :
// CHECK-NEXT: %[[BOTTOM:.+]] = sched.view %[[JOINED]][1024]
// CHECK-NEXT: sched.call "matmul" (lhs = %[[TOP]], rhs = %[[TOP]]) to (result = %[[BOTTOM]]) :
// CHECK-NEXT: return
func.func @rows_are_joined_in_place() {
  %x = graph.constant dense<1.0> : tensor<16x16xf32>
  %0 = graph.matmul %x, %x : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %1 = graph.matmul %0, %0 : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %2 = graph.concat %0, %1 axis 0 : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<32x16xf32>
  return
}

// CHECK-LABEL: func @total_stays_in_one_buffer_through_a_loop
// CHECK: sched.sum %[[TERM:[^,]+]], %[[TOTAL:.+]] :
// CHECK-NEXT: sched.loop 2 {
// CHECK-NEXT: sched.sum %[[TERM]], %[[TOTAL]], %[[TOTAL]]
// CHECK-NEXT: }
func.func @total_stays_in_one_buffer_through_a_loop() {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %term = zero.load @b.master : !shard
  %first = zero.sum %term : (!shard) -> !shard
  %0 = scf.for %i = %c1 to %c3 step %c1 iter_args(%total = %first) -> !shard {
    %next = zero.sum %term into %total : (!shard, !shard) -> !shard
    scf.yield %next : !shard
  }
  return
}

// CHECK-LABEL: func @each_trip_takes_the_next_micro_batch
// CHECK: %[[BATCH:.+]] = sched.get @input.targets : memref<3x8xi32>
// CHECK: sched.loop 2 {
// CHECK-NEXT: %[[REST:.+]] = sched.view %[[BATCH]][32] {{.*}} to memref<2x8xi32>
// CHECK: sched.copy %[[REST]], %{{.+}} {advances}
func.func @each_trip_takes_the_next_micro_batch() attributes {graph.accumulation = 3} {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  scf.for %i = %c1 to %c3 step %c1 {
    %0 = graph.input "targets"[%i] : tensor<8xi32>
  }
  return
}

// CHECK-LABEL: func @replicas_divide_the_norm_and_the_update_is_in_place
// CHECK: %[[MASTER:.+]] = sched.get @b.master
// CHECK: sched.partial_norm %[[MASTER]], %[[WORDS:[0-9]+]] :
// CHECK-NEXT: sched.partial_norm %{{.+}}, %[[WORDS]] {group_size = 2 : i64}
// CHECK: sched.update muon_apply %{{.+}}, %[[MASTER]] {group_size = 2
// CHECK-NEXT: return
func.func @replicas_divide_the_norm_and_the_update_is_in_place() attributes {graph.accumulation = 1} {
  %whole = zero.load @b.weights : !whole
  %old = zero.load @b.master : !shard
  %own = zero.statistics %old, %whole : (!shard, !whole) -> !zero.flat<18 x i64, data 2 partial>
  %all = zero.all_reduce %own
      : !zero.flat<18 x i64, data 2 partial> -> !zero.flat<18 x i64, data 2 replicated>
  %decision = zero.decide %all : !zero.flat<18 x i64, data 2 replicated>
  %new = zero.update muon_apply %old to %old by %decision : !shard to !shard -> !shard
  zero.store @b.master, %new : !shard
  return
}

!owned = !zero.owned<tensor<16x16xf32> on 1>

// The matrix straddles both shards.
// CHECK-LABEL: func @only_the_owner_computes
// CHECK: sched.exchange %[[SHARD:.+]] to %[[SLOT:[0-9]+]]
// CHECK-SAME: array<i64: 0, 0, 512, 1, 0, 0, 512, 1, 0, 0, 1, 0, 512, 512>
// CHECK: sched.call "matmul" (lhs = %[[SLOT]], rhs = %[[SLOT]]) to (result = %[[Y:.+]]) {sched.rank = 1 : i64}
// CHECK-NEXT: sched.copy %[[Y]], %[[SLOT]] {sched.rank = 1 : i64}
// CHECK-NEXT: sched.exchange %[[SLOT]] to %[[SHARD]]
// CHECK-SAME: array<i64: 1, 0, 0, 0, 0, 512, 512, 1, 0, 512, 1, 0, 0, 512>
func.func @only_the_owner_computes() {
  %shard = zero.load @b.master : !shard
  %0 = zero.to_owners %shard at [128] of [@a] : (!shard) -> !owned
  %1 = zero.on_owner %0 : !owned {
  ^bb0(%x: tensor<16x16xf32>):
    %y = graph.matmul %x, %x : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
    zero.yield %y : tensor<16x16xf32>
  }
  %2 = zero.from_owners %1 into %shard [0] at [128] of [@a] : !owned into !shard -> !shard
  return
}

// CHECK-LABEL: func @collective_over_one_rank_disappears
// CHECK-NOT: sched.collective
// CHECK: return
func.func @collective_over_one_rank_disappears() {
  %x = graph.constant dense<1.0> : tensor<16x16xf32>
  %0 = zero.pack %x at [0] : (tensor<16x16xf32>) -> !zero.flat<256 x f32, data 1 partial>
  %1 = zero.all_reduce %0 : !zero.flat<256 x f32, data 1 partial> -> !zero.flat<256 x f32, data 1 replicated>
  return
}

// CHECK-LABEL: func @collective_across_nodes_has_a_stride
// CHECK: sched.collective all_reduce {{.*}} {group_size = 2 : i64, group_stride = 4 : i64}
func.func @collective_across_nodes_has_a_stride() {
  %x = graph.constant dense<1.0> : tensor<16x16xf32>
  %0 = zero.pack %x at [0] : (tensor<16x16xf32>) -> !zero.flat<256 x f32, data 2 partial, data 4 partial>
  %1 = zero.all_reduce %0
      : !zero.flat<256 x f32, data 2 partial, data 4 partial> -> !zero.flat<256 x f32, data 2 replicated,
      data 4 partial>
  return
}
