// RUN: zerocc-opt %s --graph-build-step --zero-partition --zero-quantize-weights --zero-fuse-update \
// RUN:   --zero-offload --zero-verify --sched-pipeline | FileCheck %s

// No pass knows these formats. Their types alone give the sizes of shards, copies and gathers.
!fp4 = !zero.blocks<64 x f4E2M1FN, bf16>
!fp8 = !zero.blocks<128 x f8E4M3FN, f32>
!whole = !zero.flat<16384 x bf16, data 2 replicated>
!partial = !zero.flat<16384 x bf16, data 2 partial>
!w = tensor<128x128xbf16>

// A shard of the base is 4096 bytes and 128 scales; one of a moment, 8192 bytes and 64 scales.
// The host holds two moments, the master, and the base on its way from the disk.
// CHECK: #sched.memory<device = {{[0-9]+}}, host = 54016, disk = 4352,
// CHECK-DAG: sched.global @base.frozen weights {{.*}}disk{{.*}} : memref<8192x!zero.blocks<64 x f4E2M1FN, bf16>>
// CHECK-DAG: sched.global @tuned.moment1 moments {{.*}}host{{.*}} : memref<8192x!zero.blocks<128 x f8E4M3FN, f32>>
// CHECK: sched.collective all_gather {{.*}} to memref<16384x!zero.blocks<64 x f4E2M1FN, bf16>>
// CHECK: sched.sum {{.*}} memref<16384xbf16>
// CHECK: sched.update adamw {{.*}}memref<8192x!zero.blocks<128 x f8E4M3FN, f32>>
graph.parameter @a : !w normal 0.02 {frozen}
graph.parameter @b : !w normal 0.02
zero.mesh [data 2] stage 3
zero.bucket @base [@a] at [0] keep fetch weights disk
    {sharded, quantized_storage, quantized_weights = !fp4} : !whole
zero.bucket @tuned [@b] at [0] keep fetch state host {sharded, quantized_moments = !fp8} : !whole

func.func @train() -> (tensor<1xf32>, tensor<1xf32>) {
  %whole = zero.fetch @base : !whole
  %a = zero.view %whole[0] : (!whole) -> !w
  %db = graph.matmul %a, %a : (!w, !w) -> !w
  %packed = zero.pack %db at [0] : (!w) -> !partial
  zero.contribute @tuned, %packed : !partial
  %zero = arith.constant dense<0.0> : tensor<1xf32>
  return %zero, %zero : tensor<1xf32>, tensor<1xf32>
}
