// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// An unknown name.
// expected-error @below {{has the unknown attribute "graph.words"}}
module attributes {graph.words = 4} {}

// -----

// A wrong type.
// expected-error @below {{has "graph.vocabulary", which must be a positive i64 on a module}}
module attributes {graph.vocabulary = 4 : i32} {}

// -----

// expected-error @below {{has "graph.vocabulary", which must be a positive i64 on a module}}
module attributes {graph.vocabulary = 0} {}

// -----

// expected-error @below {{has "graph.checks", which must be a list of strings on a module}}
module attributes {graph.checks = ["fine", 2]} {}

// -----

// expected-error @below {{has "graph.variant", which must be a string on a function}}
func.func private @f() attributes {graph.variant}

// -----

// expected-error @below {{has "graph.chunk_rows", which must be a positive i64 on a function}}
func.func private @f() attributes {graph.chunk_rows = "64"}

// -----

// expected-error @below {{has "graph.accumulation", which must be a positive i64 on a function}}
func.func private @f() attributes {graph.accumulation = -1}

// -----

// expected-error @below {{has "graph.input", which must be a string on a function's argument}}
func.func private @f(tensor<1xi32> {graph.input = 1})

// -----

// A wrong place.
// expected-error @below {{has "graph.vocabulary", which must be a positive i64 on a module}}
func.func private @f() attributes {graph.vocabulary = 4}

// -----

// expected-error @below {{has "graph.accumulation", which must be a positive i64 on a function}}
graph.parameter @w : tensor<1xf32> normal 0.02 {graph.accumulation = 2}

// -----

// expected-error @below {{has "graph.variant", which must be a string on a function}}
func.func private @f(tensor<1xi32> {graph.variant = "tall"})

// -----

// expected-error @below {{has "graph.input", which must be a string on a function's argument}}
func.func private @f() -> (tensor<1xi32> {graph.input = "targets"})

// -----

// expected-error @below {{has "graph.needs_labels", which must be a positive i64 on an op in a function}}
module attributes {graph.needs_labels = 4} {}

// -----

// expected-error @below {{has "graph.why_tiled", which must be a string on a module}}
module attributes {graph.why_tiled = 4} {}

// -----

func.func @only_a_matmul_runs_again(%x: tensor<4xf32>) {
  // expected-error @below {{a mark on a matmul}}
  %y = arith.negf %x {graph.again} : tensor<4xf32>
  return
}
