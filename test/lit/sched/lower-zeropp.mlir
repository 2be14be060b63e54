// RUN: zerocc-opt %s --sched-lower | FileCheck %s
// RUN: zerocc-opt %s --sched-lower --sched-streams | FileCheck %s --check-prefix=STREAM

!whole = !zero.flat<1024 x f32, node 2 replicated, data 2 replicated>
!shard = !zero.flat<1024 x f32, node 2 sharded, data 2 sharded>
!secondary = !zero.flat<1024 x f32, node 2 replicated, data 2 sharded>
!host = !zero.flat<1024 x f32, node 2 sharded, data 2 sharded, host>
!disk = !zero.flat<1024 x f32, node 2 sharded, data 2 sharded, disk>
!partial = !zero.flat<1024 x f32, node 2 partial, data 2 partial>
!own = !zero.flat<1024 x !zero.blocks<256 x i4, f32>, node 2 partial, data 2 partial>
!near = !zero.flat<1024 x !zero.blocks<256 x i4, f32>, node 2 partial, data 2 pieces>
!node = !zero.flat<1024 x !zero.blocks<256 x i4, f32>, node 2 partial, data 2 sharded>
!far = !zero.flat<1024 x !zero.blocks<256 x i4, f32>, node 2 pieces, data 2 sharded>

// CHECK-DAG: sched.global @b.master masters {disk, {{.*}} : memref<256xf32>
// CHECK-DAG: sched.global @b.error {{.*}} : memref<1024x!zero.blocks<256 x i8, f32>>
graph.parameter @a : tensor<32x32xf32> normal 0.02
zero.mesh [node 2, data 2] stage 3
zero.bucket @b [@a] at [0] keep fetch {sharded} : !whole
zero.state @b.master master of @b : !disk
zero.state @b.error feedback of @b : !zero.flat<1024 x !zero.blocks<256 x i8, f32>, node 2 partial, data 2 partial>

// CHECK-LABEL: func @fetch_from_the_disk_and_again_within_the_group
// CHECK: %[[DISK:.+]] = sched.get @b.master
// CHECK-NEXT: %[[HOST:.+]] = sched.alloc {{.*}}{host}
// CHECK-NEXT: sched.copy %[[DISK]], %[[HOST]] {sched.host}
// CHECK: sched.copy %[[HOST]], %[[SHARD:[0-9]+]] :
// CHECK: sched.collective all_gather %[[SHARD]] to %[[WHOLE:[0-9]+]] {{.*}}group_size = 4
// CHECK: sched.copy %[[WHOLE]], %[[COPY:[0-9]+]] {group_size = 2
// CHECK: sched.collective all_gather %[[COPY]] {{.*}}group_size = 2

// The whole chain runs beside compute, which waits for it once.
// STREAM-LABEL: func @fetch_from_the_disk_and_again_within_the_group
// STREAM: sched.copy {{.*}}sched.stream = #sched.stream<host>
// STREAM-NOT: sched.wait {{%[0-9]+$}}
// STREAM: sched.copy {{.*}}sched.stream = #sched.stream<copies_in>
// STREAM-NOT: sched.wait {{%[0-9]+$}}
// STREAM: sched.collective {{.*}}sched.stream = #sched.stream<collectives>
// STREAM-NEXT: sched.alloc
// STREAM-NEXT: sched.copy {{.*}}sched.stream = #sched.stream<collectives>
// STREAM-NEXT: sched.alloc
// STREAM-NEXT: sched.collective {{.*}}sched.stream = #sched.stream<collectives>
// STREAM-NEXT: %[[DONE:.+]] = sched.record {sched.stream = #sched.stream<collectives>
// STREAM-NEXT: sched.wait %[[DONE]]
func.func @fetch_from_the_disk_and_again_within_the_group() {
  %0 = zero.load @b.master : !disk
  %1 = zero.move %0 : !disk -> !host
  %2 = zero.move %1 : !host -> !shard
  %3 = zero.all_gather %2 of @b : !shard -> !whole
  %4 = zero.shard %3 of @b : !whole -> !secondary
  %5 = zero.all_gather %4 of @b : !secondary -> !whole
  return
}

// CHECK-LABEL: func @reduce_in_two_hops
// CHECK: %[[ERROR:.+]] = sched.get @b.error
// CHECK: sched.quantize {{.*}}%[[ERROR]]{{.*}}columns = 2{{.*}}rows = 2{{.*}} memref<1024x!zero.blocks<256 x i4, f32>>
// CHECK: sched.collective all_to_all {{.*}}group_size = 2 : i64} : memref<1024x!zero.blocks<256 x i4, f32>>
// CHECK: sched.quantize {{.*}} : memref<1024x!zero.blocks<256 x i4, f32>>, memref<512x!zero.blocks<256 x i4, f32>>
// CHECK: sched.collective all_to_all {{.*}}group_stride = 2 : i64} : memref<512x!zero.blocks<256 x i4, f32>>
// CHECK: sched.sum {{.*}} : memref<512x!zero.blocks<256 x i4, f32>>, memref<256xf32>

// Compute quantises its own gradient, and the rest follows the deliveries.
// STREAM-LABEL: func @reduce_in_two_hops
// STREAM-NOT: sched.stream
// STREAM: %[[READY:.+]] = sched.record{{$}}
// STREAM-NEXT: sched.wait %[[READY]] {sched.stream = #sched.stream<collectives>
// STREAM-NEXT: sched.collective all_to_all
// STREAM: sched.quantize {{.*}}sched.stream = #sched.stream<collectives>
// STREAM: sched.collective all_to_all
// STREAM: sched.sum {{.*}}sched.stream = #sched.stream<collectives>
func.func @reduce_in_two_hops() {
  %x = graph.constant dense<1.0> : tensor<32x32xf32>
  %0 = zero.pack %x at [0] : (tensor<32x32xf32>) -> !partial
  %1 = zero.quantize %0 {rows = 2, columns = 2, feedback = @b.error} : (!partial) -> !own
  %2 = zero.all_to_all %1 of @b : !own -> !near
  %3 = zero.quantize %2 : (!near) -> !node
  %4 = zero.all_to_all %3 of @b : !node -> !far
  %5 = zero.sum %4 : (!far) -> !shard
  return
}
