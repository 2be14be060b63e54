// DEFINE: %{train} = zerocc-opt %s --graph-autodiff --graph-decompose --graph-fuse
// RUN: %{train} --zero-plan="world-size=4 secondary-group=1 fixed-policy" | FileCheck %s --check-prefix=FIXED
// RUN: %{train} --zero-plan="world-size=4 secondary-group=1 fixed-policy recompute=1" \
// RUN:   | FileCheck %s --check-prefix=REPEAT
// RUN: %{train} --zero-plan="world-size=4 secondary-group=1 accumulation=8" | FileCheck %s --check-prefix=ROOMY
// RUN: %{train} --zero-plan="world-size=4 secondary-group=1 accumulation=8 memory-limit=0" \
// RUN:   | FileCheck %s --check-prefix=TIGHT
// RUN: %{train} --zero-plan="world-size=4 secondary-group=1 accumulation=8 max-reuse-distance=0 reduce-bucket=900000" \
// RUN:   2>&1 | FileCheck %s --check-prefix=BOUND
// RUN: %{train} --zero-plan="world-size=4 secondary-group=1 accumulation=8 follow=2,0,0,0,0,0,0,0,0,0,0,0,0,0,0" \
// RUN:   | FileCheck %s --check-prefix=FOLLOW
// RUN: not %{train} --zero-plan="world-size=4 secondary-group=1 follow=3,0,9,0,0,0,0,0,0,0,0,0,0,0,0" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FOREIGN
// RUN: not %{train} --zero-plan=world-size=3 2>&1 | FileCheck %s --check-prefix=NODES
// RUN: not zerocc-opt %s --zero-plan 2>&1 | FileCheck %s --check-prefix=EARLY

// Each gather starts one ahead, and the backward pass gathers again.
// FIXED: zero.mesh [node 2, data 2] stage 3
// FIXED-COUNT-3: zero.bucket {{.*}} keep fetch {sharded}
// FIXED: graph.read @a {zero.fetch = 0 : i64}
// FIXED-NEXT: graph.matmul {{[^{]*$}}
// FIXED-NEXT: graph.read @b {zero.fetch = 1 : i64, zero.lead = 1 : i64}
// FIXED: graph.phase backward
// FIXED: graph.read @b {zero.fetch = 3 : i64, zero.lead =

// A reduction is awaited when the next gradient is whole.
// FIXED: graph.gradient @b,
// FIXED-NOT: zero.await_gradient @bucket1
// FIXED: graph.gradient @a,
// FIXED-NEXT: zero.await_gradient @bucket1

// REPEAT: graph.read @a {zero.fetch = 0 : i64, zero.repeat_fetch = 3 : i64
// REPEAT-NEXT: graph.matmul {{.*}} {zero.recompute =

// The link is slow, so with room to spare each weight and gradient travels once a step.
// ROOMY: reasons{{.*}}<"reduced once a step", "100% of the weights", "none: +
// ROOMY-COUNT-3: zero.bucket {{.*}} keep step {deferred, sharded}

// TIGHT-COUNT-3: zero.bucket {{.*}} keep fetch {sharded}

// BOUND: warning: the config's 'stage3_max_reuse_distance' holds the plan back
// BOUND-COUNT-3: zero.bucket {{.*}} keep fetch

// It keeps the stage that it follows, and defers nothing, though that would be faster.
// FOLLOW: zero.mesh [node 2, data 2] stage 2
// FOLLOW-COUNT-3: zero.bucket {{.*}} keep always {sharded}

// FOREIGN: error: 'follow' is not the settings of a plan for this model
// NODES: error: the ranks must fill whole nodes
// EARLY: error: {{.*}}run --graph-autodiff first

!x = tensor<256x512xf32>
!w = tensor<512x512xf32>
module attributes {zero.hardware = {
    matmul_f32 = 1.0e12, memory_bandwidth = 1.0e11, intra_node_bandwidth = 1.0e10,
    inter_node_bandwidth = 1.0e8, ranks_per_node = 2}} {
  graph.parameter @a : !w normal 0.02
  graph.parameter @b : !w normal 0.02
  graph.parameter @c : !w normal 0.02
  func.func @model(%x: !x, %t: tensor<256xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
    %a = graph.read @a : !w
    %h = graph.matmul %x, %a : (!x, !w) -> !x
    %b = graph.read @b : !w
    %g = graph.matmul %h, %b : (!x, !w) -> !x
    %c = graph.read @c : !w
    %y = graph.matmul %g, %c : (!x, !w) -> !x
    %sum, %count = graph.cross_entropy %y, %t : !x, tensor<256xi32>
    return %sum, %count : tensor<1xf32>, tensor<1xf32>
  }
}
