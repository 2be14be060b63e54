// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// What passes hand each other has a known name, a type, and ops that it may stand on.

func.func @f(%x: memref<8xf32>) {
  // expected-error @below {{has the unknown attribute "sched.steam"}}
  sched.clear %x {sched.steam} : memref<8xf32>
  return
}

// -----

func.func @f(%x: memref<8xf32>) {
  // expected-error @below {{has "sched.stream", which must be a #sched.stream}}
  sched.clear %x {sched.stream = 1} : memref<8xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{has "sched.rank", which must be a rank on a command}}
  %x = sched.alloc other {sched.rank = 0} : memref<8xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{has "sched.host", which must be a mark on a command}}
  %x = sched.record {sched.host}
  return
}

// -----

func.func @f(%x: memref<8xf32>) {
  // expected-error @below {{has "sched.time", which must be a start and a duration}}
  sched.clear %x {sched.time = array<f64: 1.0>} : memref<8xf32>
  return
}

// -----

func.func @f(%x: memref<8xf32>) {
  // expected-error @below {{has "sched.live", which must be the bytes of each kind}}
  sched.clear %x {sched.live = array<i64: 1>} : memref<8xf32>
  return
}

// -----

func.func @f(%x: memref<8xf32>) {
  // expected-error @below {{has "sched.bucket", which must be a symbol on a global}}
  sched.clear %x {sched.bucket = @b} : memref<8xf32>
  return
}

// -----

// expected-error @below {{has "sched.row_length", which must be a length}}
module attributes {sched.row_length = "8"} {}

// -----

// expected-error @below {{has "sched.memory", which must be a #sched.memory}}
module attributes {sched.memory = {device = 0}} {}

// -----

// expected-error @below {{'peak' must give bytes for kinds of contents}}
module attributes {sched.memory = #sched.memory<device = 0, host = 0, disk = 0, live = 0, peak = {air = 1}>} {}

// -----

// expected-error @below {{has "sched.prediction", which must be a #sched.prediction}}
module attributes {sched.prediction = 1.0} {}
