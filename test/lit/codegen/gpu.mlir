// RUN: zerocc-opt %s --split-input-file --codegen-gpu | FileCheck %s

// With no reduction, each thread moves 16 bytes.
// CHECK-LABEL: gpu.func @negate
// CHECK-SAME: known_block_size = array<i32: 128, 1, 1>, known_grid_size = array<i32: 8, 1, 1>
// CHECK: vector.load {{.*}} {alignment = 16 : i64} {{.*}} vector<8xi16>
// CHECK: vector.store {{.*}} {alignment = 16 : i64} {{.*}} vector<8xi16>
graph.kernel @negate {
^bb0(%x: tensor<16x512xbf16>):
  %y = arith.negf %x : tensor<16x512xbf16>
  graph.yield %y : tensor<16x512xbf16>
}

// -----

// A short row gets a warp, which needs no barrier.
// CHECK-LABEL: gpu.func @short_rows
// CHECK-SAME: known_block_size = array<i32: 128, 1, 1>, known_grid_size = array<i32: 3, 1, 1>
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-NOT: gpu.barrier
graph.kernel @short_rows {
^bb0(%x: tensor<10x64xf32>):
  %y = graph.reduce sum %x axis 1 : (tensor<10x64xf32>) -> tensor<10x1xf32>
  graph.yield %y : tensor<10x1xf32>
}

// -----

// A long row gets a block. Rows of an odd width are not aligned, so threads read single elements.
// CHECK-LABEL: gpu.func @long_rows
// CHECK-SAME: workgroup(%[[PARTIALS:.+]] : memref<16xf32, #gpu.address_space<workgroup>>)
// CHECK-SAME: known_block_size = array<i32: 512, 1, 1>, known_grid_size = array<i32: 10, 1, 1>
// CHECK: memref.load {{.*}} memref<502570xf32>
// CHECK: } {loop_annotation = 
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK: memref.store %{{.+}}, %[[PARTIALS]]
// CHECK: gpu.barrier
// CHECK-NEXT: vector.load %[[PARTIALS]]
graph.kernel @long_rows {
^bb0(%x: tensor<10x50257xf32>):
  %y = graph.reduce max %x axis 1 : (tensor<10x50257xf32>) -> tensor<10x1xf32>
  graph.yield %y : tensor<10x1xf32>
}

// -----

// A few long columns get a warp for each vector: here 512 warps, in place of 512 threads.
// CHECK-LABEL: gpu.func @long_columns
// CHECK-SAME: known_block_size = array<i32: 128, 1, 1>, known_grid_size = array<i32: 128, 1, 1>
// CHECK: scf.for {{.*}} to %c512 step %c32
// CHECK: vector.load {{.*}} {alignment = 16 : i64} {{.*}} vector<4xf32>
// CHECK-COUNT-20: gpu.shuffle xor
graph.kernel @long_columns {
^bb0(%x: tensor<512x2048xf32>):
  %y = graph.reduce sum %x axis 0 : (tensor<512x2048xf32>) -> tensor<1x2048xf32>
  graph.yield %y : tensor<1x2048xf32>
}

// -----

// Logits of 50,000 tokens have more than 2^32 elements, and their grid has only one dimension.
// CHECK-LABEL: gpu.func @past_32_bits
// CHECK-SAME: known_grid_size = array<i32: 6262500, 1, 1>
// CHECK-NOT: arith.index_cast
// CHECK: vector.store {{.*}} memref<6412800000xi16>
graph.kernel @past_32_bits {
^bb0(%x: tensor<50000x128256xbf16>):
  %y = arith.negf %x : tensor<50000x128256xbf16>
  graph.yield %y : tensor<50000x128256xbf16>
}
