// RUN: zerocc-opt %s --split-input-file --verify-diagnostics --sched-graft --sched-verify \
// RUN:   | FileCheck %s

// The short step reads the start of the batch and the outer constant, its temporaries follow the
// outer globals, and only the kernel of a new shape comes along.
// CHECK-LABEL: sched.memory = #sched.memory<device = 1536, host = 0,
// CHECK: graph.kernel @same
// CHECK-NOT: module
// CHECK: graph.kernel @rows_8
// CHECK-NOT: graph.kernel
// CHECK: func @step.8() attributes {sched.row_length = 8 : i64}
// CHECK-NEXT: %[[BATCH:.+]] = sched.get @input.targets : memref<128xi32>
// CHECK-NEXT: %[[START:.+]] = sched.view %[[BATCH]][0] : memref<128xi32> to memref<8xi32>
// CHECK-NEXT: sched.get @constant.0
// CHECK-NEXT: sched.alloc other at 1024
// CHECK-NEXT: sched.alloc other at 1280
// CHECK-NEXT: sched.launch @rows_8(%[[START]])
// CHECK-NEXT: sched.launch @same(
// CHECK-NOT: func @
module attributes {sched.memory = #sched.memory<device = 1280, host = 0, disk = 0, live = 1280, peak = {}>} {
  sched.global @constant.0 other at 0 {data = dense<2.0> : tensor<1xf32>} : memref<1xf32>
  sched.global @input.targets other at 256 : memref<128xi32>
  sched.global @master masters at 768 : memref<64xf32>
  graph.kernel @same {
  ^bb0(%x: tensor<1xf32>):
    %y = math.exp %x : tensor<1xf32>
    graph.yield %y : tensor<1xf32>
  }
  module attributes {sched.row_length = 8, sched.memory = #sched.memory<device = 1280, host = 0, disk = 0, live = 1280, peak = {}>} {
    sched.global @constant.7 other at 0 {data = dense<2.0> : tensor<1xf32>} : memref<1xf32>
    sched.global @input.targets other at 256 : memref<8xi32>
    sched.global @master masters at 512 : memref<64xf32>
    graph.kernel @rows {
    ^bb0(%x: tensor<8xi32>):
      %y = arith.addi %x, %x : tensor<8xi32>
      graph.yield %y : tensor<8xi32>
    }
    graph.kernel @renamed {
    ^bb0(%x: tensor<1xf32>):
      %y = math.exp %x : tensor<1xf32>
      graph.yield %y : tensor<1xf32>
    }
    func.func @init() {
      return
    }
    func.func @step() {
      %batch = sched.get @input.targets : memref<8xi32>
      %two = sched.get @constant.7 : memref<1xf32>
      %x = sched.alloc other at 768 : memref<8xi32>
      %y = sched.alloc other at 1024 : memref<1xf32>
      sched.launch @rows(%batch) to %x : (memref<8xi32>) to memref<8xi32>
      sched.launch @renamed(%two) to %y : (memref<1xf32>) to memref<1xf32>
      return
    }
  }
}

// -----

module attributes {sched.memory = #sched.memory<device = 256, host = 0, disk = 0, live = 256, peak = {}>} {
  // expected-error @below {{a step of the shorter rows would leave @copy stale}}
  sched.global @copy weights at 0 {derived} : memref<64xf32>
  module attributes {sched.row_length = 8, sched.memory = #sched.memory<device = 0, host = 0, disk = 0, live = 0, peak = {}>} {}
}

// -----

module attributes {sched.memory = #sched.memory<device = 256, host = 0, disk = 0, live = 256, peak = {}>} {
  sched.global @master masters at 0 : memref<64xf32>
  module attributes {sched.row_length = 8, sched.memory = #sched.memory<device = 256, host = 0, disk = 0, live = 256, peak = {}>} {
    // expected-error @below {{the longest rows keep no such @master}}
    sched.global @master masters at 0 : memref<32xf32>
  }
}

// -----

module {
  // expected-error @below {{a nested module needs 'sched.row_length', and both --sched-place}}
  module {}
}
