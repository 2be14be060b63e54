// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// sched.global C1
// expected-error @below {{'sched.global' op has data of another shape or type}}
sched.global @g other {data = dense<1> : tensor<4xi32>} : memref<4xf32>

// -----

// sched.get C1
sched.global @g other : memref<4xf32>
func.func @other_size() {
  // expected-error @below {{'sched.get' op names no global of type 'memref<8xf32>'}}
  %0 = sched.get @g : memref<8xf32>
  return
}

// -----

// sched.view C1
func.func @overruns(%x: memref<4xf32>) {
  // expected-error @below {{'sched.view' op reaches outside its source}}
  %0 = sched.view %x[12] : memref<4xf32> to memref<2xf32>
  return
}

// -----

// sched.wait C1
func.func @event_from_outside_the_loop() {
  %event = sched.record
  sched.loop 2 {
    // expected-error @below {{'sched.wait' op needs an event that is recorded in the same block}}
    sched.wait %event
  }
  return
}

// -----

// sched.launch C1
graph.kernel @negate {
^bb0(%x: tensor<4xf32>):
  %y = arith.negf %x : tensor<4xf32>
  graph.yield %y : tensor<4xf32>
}
func.func @other_shape(%x: memref<4xf32>, %y: memref<2x2xf32>) {
  // expected-error @below {{'sched.launch' op names no kernel with these inputs and results}}
  sched.launch @negate(%x) to %y : (memref<4xf32>) to memref<2x2xf32>
  return
}

// -----

// sched.copy C1
func.func @other_size(%x: memref<4xf32>, %y: memref<8xf32>) {
  // expected-error @below {{'sched.copy' op needs a source of 32 bytes}}
  sched.copy %x, %y : memref<4xf32>, memref<8xf32>
  return
}

// -----

// sched.copy C1
func.func @advances_past_the_end(%x: memref<8xf32>, %y: memref<4xf32>) {
  sched.loop 3 {
    // expected-error @below {{'sched.copy' op needs a source of 48 bytes}}
    sched.copy %x, %y {advances} : memref<8xf32>, memref<4xf32>
  }
  return
}

// -----

// sched.sum C1
func.func @uneven_pieces(%x: memref<6xf32>, %y: memref<4xf32>) {
  // expected-error @below {{'sched.sum' op needs pieces and an addend of the result's size}}
  sched.sum %x, %y : memref<6xf32>, memref<4xf32>
  return
}

// -----

// sched.sum C1
func.func @long_addend(%x: memref<8xf32>, %y: memref<4xf32>) {
  // expected-error @below {{'sched.sum' op needs pieces and an addend of the result's size}}
  sched.sum %x, %y, %x : memref<8xf32>, memref<4xf32>, memref<8xf32>
  return
}

// -----

// sched.collective C1
func.func @gathers_too_little(%x: memref<4xf32>, %y: memref<8xf32>) {
  // expected-error @below {{'sched.collective' op has buffers that do not fit its kind and group}}
  sched.collective all_gather %x to %y {group_size = 4} : memref<4xf32> to memref<8xf32>
  return
}

// -----

// sched.collective C1
func.func @scatters_nothing(%x: memref<4xf32>, %y: memref<4xf32>) {
  // expected-error @below {{'sched.collective' op has buffers that do not fit its kind and group}}
  sched.collective reduce_scatter %x to %y {group_size = 2} : memref<4xf32> to memref<4xf32>
  return
}

// -----

// sched.collective C1
func.func @converts(%x: memref<4xf32>, %y: memref<4xi32>) {
  // expected-error @below {{'sched.collective' op has buffers that do not fit its kind and group}}
  sched.collective all_reduce %x to %y {group_size = 2} : memref<4xf32> to memref<4xi32>
  return
}

// -----

// sched.exchange C1
func.func @overruns_the_source(%x: memref<4xf32>, %y: memref<4xf32>) {
  // expected-error @below {{'sched.exchange' op has a transfer outside its buffers}}
  sched.exchange %x to %y {parameters = [], transfers = array<i64: 0, 0, 8, 1, 0, 0, 16>}
      : memref<4xf32> to memref<4xf32>
  return
}

// -----

// sched.exchange C1
func.func @no_such_destination(%x: memref<4xf32>, %y: memref<4xf32>) {
  // expected-error @below {{'sched.exchange' op has a transfer outside its buffers}}
  sched.exchange %x to %y {parameters = [], transfers = array<i64: 0, 0, 0, 1, 1, 0, 16>}
      : memref<4xf32> to memref<4xf32>
  return
}

// -----

// sched.exchange C1
func.func @half_a_row(%x: memref<4xf32>, %y: memref<4xf32>) {
  // expected-error @below {{'sched.exchange' op has a transfer outside its buffers}}
  sched.exchange %x to %y {parameters = [], transfers = array<i64: 0, 0, 0>}
      : memref<4xf32> to memref<4xf32>
  return
}

// -----

// sched.collective C2
func.func @adds_elsewhere(%x: memref<8xbf16>, %y: memref<4xf32>, %z: memref<4xf32>) {
  // expected-error @below {{'sched.collective' op can add only to the float32 destination of a reduce-scatter}}
  sched.collective reduce_scatter %x to %y plus %z : memref<4xf32> {group_size = 2} : memref<8xbf16> to memref<4xf32>
  return
}
