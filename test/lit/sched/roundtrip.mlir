// RUN: zerocc-opt %s | zerocc-opt | FileCheck %s
// RUN: zerocc-opt %s --mlir-print-op-generic | zerocc-opt | FileCheck %s

// CHECK: sched.global @table other at 256 {data = dense<1.000000e+00> : tensor<4xf32>} : memref<4xf32>
sched.global @table other at 256 {data = dense<1.0> : tensor<4xf32>} : memref<4xf32>
// CHECK: sched.global @copy weights {derived, host} : memref<4xf32>
sched.global @copy weights {derived, host} : memref<4xf32>

graph.kernel @negate {
^bb0(%x: tensor<4xf32>):
  %y = arith.negf %x : tensor<4xf32>
  graph.yield %y : tensor<4xf32>
}

// CHECK-LABEL: func @buffers_and_order
// CHECK-NEXT: %[[TABLE:.+]] = sched.get @table : memref<4xf32>
// CHECK-NEXT: %[[X:.+]] = sched.alloc activations at 512 : memref<4xf32>
// CHECK-NEXT: %[[HALF:.+]] = sched.view %[[X]][8] : memref<4xf32> to memref<2xf32>
// CHECK-NEXT: sched.loop 2 {
// CHECK-NEXT: sched.copy %[[TABLE]], %[[HALF]] {advances}
// CHECK-NEXT: %[[EVENT:.+]] = sched.record
// CHECK-NEXT: sched.wait %[[EVENT]] {sched.stream = #sched.stream<collectives>}
// CHECK-NEXT: }
// CHECK-NEXT: sched.launch @negate(%[[TABLE]]) to %[[X]] : (memref<4xf32>) to memref<4xf32>
func.func @buffers_and_order() {
  %table = sched.get @table : memref<4xf32>
  %x = sched.alloc activations at 512 : memref<4xf32>
  %half = sched.view %x[8] : memref<4xf32> to memref<2xf32>
  sched.loop 2 {
    sched.copy %table, %half {advances} : memref<4xf32>, memref<2xf32>
    %event = sched.record
    sched.wait %event {sched.stream = #sched.stream<collectives>}
  }
  sched.launch @negate(%table) to %x : (memref<4xf32>) to memref<4xf32>
  return
}

!m = memref<4x4xf32>

// CHECK-LABEL: func @compute
// CHECK-NEXT: sched.clear %[[X:.+]] :
// CHECK-NEXT: sched.call "matmul" (lhs = %[[X]], rhs = %[[X]], addend = %[[Y:[^)]+]]) to (result = %[[Y]]) options {transpose_rhs} :
// CHECK-NEXT: sched.call "scatter_add" (destination = %[[Y]], indices = %[[AT:.+]], updates = %[[X]]) to (result = %[[Y]]) workspace %[[AT]] :
// CHECK-NEXT: sched.sum %[[X]], %[[Y]], %[[Y]]
func.func @compute(%x: !m, %y: !m, %at: memref<4xi32>) {
  sched.clear %x : !m
  sched.call "matmul" (lhs = %x, rhs = %x, addend = %y) to (result = %y) options {transpose_rhs}
      : !m, !m, !m, !m
  sched.call "scatter_add" (destination = %y, indices = %at, updates = %x) to (result = %y)
      workspace %at : !m, memref<4xi32>, !m, !m, memref<4xi32>
  sched.sum %x, %y, %y : !m, !m, !m
  return
}

!record = memref<512xi8>
!words = memref<18xi64>
!number = memref<1xf32>

// CHECK-LABEL: func @update
// CHECK-NEXT: sched.begin_step %[[R:[^,]+]], %[[N:[^,]+]], %[[N]], %[[WORDS:.+]] :
// CHECK-NEXT: sched.record_loss %[[N]], %[[N]], %[[WORDS]] {micro_batch = 3 : i64}
// CHECK-NEXT: sched.partial_norm %[[G:[^,]+]], %[[WORDS]] {group_size = 2 : i64}
// CHECK-NEXT: sched.decide %[[WORDS]], %[[R]], %[[N]], %[[R]] :
// CHECK-NEXT: sched.update lion %[[G]], %[[R]], %[[R]], %[[G]], %[[G]]
func.func @update(%r: !record, %n: !number, %words: !words, %g: !m) {
  sched.begin_step %r, %n, %n, %words : !record, !number, !number, !words
  sched.record_loss %n, %n, %words {micro_batch = 3} : !number, !number, !words
  sched.partial_norm %g, %words {group_size = 2} : !m, !words
  sched.decide %words, %r, %n, %r : !words, !record, !number, !record
  sched.update lion %g, %r, %r, %g, %g {operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 0, 0, 0>}
      : !m, !record, !record, !m, !m
  return
}

// CHECK-LABEL: func @communication
// CHECK-NEXT: sched.collective all_gather %[[X:.+]] to %[[Y:.+]] {group_size = 4 : i64, group_stride = 2
// CHECK-NEXT: sched.exchange %[[X]] to %[[Y]] {{.*}}transfers = array<i64: 0, 0, 0, 1, 0, 48, 16>
// CHECK-NEXT: sched.save @b, %[[Y]] {sched.host, sched.rank = 0 : i64}
func.func @communication(%x: memref<4xf32>, %y: !m) {
  sched.collective all_gather %x to %y {group_size = 4, group_stride = 2} : memref<4xf32> to !m
  sched.exchange %x to %y {parameters = [@a], transfers = array<i64: 0, 0, 0, 1, 0, 48, 16>}
      : memref<4xf32> to !m
  sched.save @b, %y {sched.host, sched.rank = 0} : !m
  return
}
