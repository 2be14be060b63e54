// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// What passes hand each other has a known name, a type, and ops that it may stand on.

graph.parameter @a : tensor<7xf32> normal 0.02
func.func @f() {
  // expected-error @below {{has the unknown attribute "zero.lag"}}
  %w = graph.read @a {zero.lag = 1} : tensor<7xf32>
  return
}

// -----

graph.parameter @a : tensor<7xf32> normal 0.02
func.func @f() {
  // expected-error @below {{has "zero.fetch", which must be a count on a read}}
  %w = graph.read @a {zero.fetch = "one"} : tensor<7xf32>
  return
}

// -----

graph.parameter @a : tensor<7xf32> normal 0.02
func.func @f() {
  // expected-error @below {{has "zero.lead", which must be a count on a read}}
  %w = graph.read @a {zero.lead = -1} : tensor<7xf32>
  return
}

// -----

graph.parameter @a : tensor<7xf32> normal 0.02
func.func @f() {
  // expected-error @below {{has "zero.repeat_fetch", which must be a count on a read}}
  %w = graph.read @a {zero.repeat_fetch = 1.0} : tensor<7xf32>
  return
}

// -----

graph.parameter @a : tensor<7xf32> normal 0.02
func.func @f() {
  // expected-error @below {{has "zero.repeat_lead", which must be a count on a read}}
  %w = graph.read @a {zero.repeat_lead = 1 : i32} : tensor<7xf32>
  return
}

// -----

func.func @f(%x: tensor<7xf32>) {
  // expected-error @below {{has "zero.fetch", which must be a count on a read}}
  %y = math.exp %x {zero.fetch = 0} : tensor<7xf32>
  return
}

// -----

// expected-error @below {{has "zero.recompute", which must be a count on an op in a function}}
func.func private @f() attributes {zero.recompute = 1}

// -----

func.func @f(%x: tensor<7xf32>) {
  // expected-error @below {{has "zero.repeat", which must be a mark}}
  %y = math.exp %x {zero.repeat = 1} : tensor<7xf32>
  return
}

// -----

// expected-error @below {{has "zero.chosen", which must be a mark on a function}}
module attributes {zero.chosen} {}

// -----

// expected-error @below {{has "zero.plan", which must be a #zero.plan}}
module attributes {zero.plan = {bytes = 1}} {}

// -----

// expected-error @below {{has "zero.hardware", which must be known rates}}
module attributes {zero.hardware = {matmul_f23 = 1.0}} {}

// -----

// expected-error @below {{has "zero.hardware", which must be known rates}}
module attributes {zero.hardware = {target = "tpu"}} {}
