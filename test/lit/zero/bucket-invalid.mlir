// RUN: zerocc-opt %s --split-input-file --zero-bucket --verify-diagnostics

graph.parameter @a : tensor<16x16xf32> normal 0.02
func.func @unplanned() {
  // expected-error @below {{'graph.read' op names a parameter that is in no bucket; run --zero-plan first}}
  %0 = graph.read @a : tensor<16x16xf32>
  return
}

// -----

!whole = !zero.flat<512 x f32, data 2 replicated>
graph.parameter @a : tensor<16x16xf32> normal 0.02
graph.parameter @c : tensor<16x16xf32> normal 0.02
// expected-error @below {{'zero.bucket' op gets gradients of only some of its parameters}}
zero.bucket @b [@a, @c] at [0, 256] keep fetch {sharded} : !whole
func.func @half_a_gradient(%g: tensor<16x16xf32>) {
  graph.gradient @a, %g : tensor<16x16xf32>
  return
}
