// RUN: zerocc-opt %s --zero-bucket --graph-build-step --zero-partition --zero-fuse-update --zero-verify \
// RUN:   | FileCheck %s
// RUN: zerocc-opt %s --zero-bucket --graph-build-step --zero-partition --zero-fuse-update --sched-lower \
// RUN:   | FileCheck %s --check-prefix=LOWERED

// CHECK: zero.state @first.moment1 {{.*}} x !zero.blocks<256 x i8, f32, signed>
// CHECK-NEXT: zero.state @first.moment2 {{.*}} x !zero.blocks<256 x i8, f32, unsigned>
// CHECK-NEXT: zero.state @first.weights copy of @first : !zero.flat<512 x f8E4M3FN, data 2 sharded>

// Bytes are gathered, and scales are read where they lie.
// CHECK-LABEL: func @step
// CHECK: zero.all_gather {{.*}} -> !zero.flat<512 x f8E4M3FN, data 2 replicated>
// CHECK: %[[SCALES:.+]] = zero.load @first.scales
// CHECK-NEXT: zero.view %[[SCALES]][0]

// One collective carries the maxima of both buckets, after both updates.
// CHECK-COUNT-2: zero.update
// CHECK: %[[ONE:.+]] = zero.maxima %{{.+}} of @first at 0
// CHECK-NEXT: %[[BOTH:.+]] = zero.maxima %{{.+}} of @second at 1 into %[[ONE]]
// CHECK-NEXT: %[[ALL:.+]] = zero.all_gather %[[BOTH]]
// CHECK-NEXT: zero.cast %{{.+}} of @first within %[[ALL]] at 0
// CHECK-NEXT: zero.store @first.scales
// CHECK-NEXT: zero.store @first.weights
// CHECK-NEXT: zero.cast %{{.+}} of @second within %[[ALL]] at 1

// The saved model comes from the masters.
// CHECK-LABEL: func @export
// CHECK-NEXT: zero.load @first.master

// LOWERED: sched.global @first.scales other {derived
// LOWERED-COUNT-2: sched.call "shard_maxima"
// LOWERED: sched.collective all_gather
// LOWERED: sched.call "cast_shard" {{.*}} options {first = 1 : i64, group_size = 2

!w = tensor<16x16xf32>
!bytes = tensor<16x16xf8E4M3FN>
!one = tensor<1xf32>
!whole = !zero.flat<512 x f32, data 2 replicated>
graph.parameter @a : !w normal 0.02 {stored = f8E4M3FN}
graph.parameter @b : !w normal 0.02 {stored = f8E4M3FN}
zero.mesh [data 2] stage 3
zero.bucket @first [@a] at [0] keep fetch {sharded, stored = f8E4M3FN, scaled = array<i64: 0, 256, 256>,
    quantized_moments = !zero.blocks<256 x i8, f32, signed>} : !whole
zero.state @first.scales scales of @first : !zero.flat<4 x f32, data 2 replicated>
zero.bucket @second [@b] at [0] keep always {sharded, stored = f8E4M3FN, scaled = array<i64: 0, 256, 256>} : !whole
zero.state @second.scales scales of @second : !zero.flat<4 x f32, data 2 replicated>

func.func @train() -> (!one, !one) {
  %a = graph.read @a : !bytes
  %s = graph.scales @a : !one
  %da = graph.scaled_matmul %a by %s, %a by %s : (!bytes, !bytes, !one, !one) -> !w
  graph.gradient @a, %da : !w
  graph.gradient @b, %da : !w
  return %s, %s : !one, !one
}
