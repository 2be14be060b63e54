// RUN: zerocc-opt %s --split-input-file --sched-lower --verify-diagnostics

zero.mesh [data 1] stage 0
func.func @unfused() {
  %x = graph.constant dense<1.0> : tensor<16x16xf32>
  // expected-error @below {{'math.exp' op cannot be scheduled: no pass has turned it into a kernel or a call}}
  %0 = math.exp %x : tensor<16x16xf32>
  return
}

// -----

zero.mesh [data 1] stage 0
func.func @empty_loop() {
  %c1 = arith.constant 1 : index
  // expected-error @below {{'scf.for' op needs a constant, positive number of trips}}
  scf.for %i = %c1 to %c1 step %c1 {
  }
  return
}

// -----

zero.mesh [data 1] stage 0
// expected-error @below {{@train is no entry point; a model must be the one function @model}}
func.func @train(%x: tensor<1xf32>) {
  return
}
