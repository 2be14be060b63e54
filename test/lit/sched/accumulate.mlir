// RUN: zerocc-opt %s --sched-accumulate | FileCheck %s

!x = memref<4x4xbf16>
!term = memref<24xbf16>
!total = memref<24xf32>

// CHECK-LABEL: func @only_the_rest_of_a_bucket_is_summed
// CHECK-SAME: %[[X:.+]]: memref
// CHECK: %[[TOTAL:.+]] = sched.alloc gradients : memref<24xf32>
// CHECK: sched.loop
// CHECK: %[[PART:.+]] = sched.view %[[TOTAL]][32] : memref<24xf32> to memref<4x4xf32>
// CHECK-NEXT: sched.call "matmul" (lhs = %[[X]], rhs = %[[X]], addend = %[[PART]]) to (result = %[[PART]])
// CHECK: %[[REST:.+]] = sched.view %[[TOTAL]][0] : memref<24xf32> to memref<8xf32>
// CHECK: sched.sum %{{.+}}, %[[REST]], %[[REST]]
// CHECK-NOT: sched.sum
func.func @only_the_rest_of_a_bucket_is_summed(%x: !x) {
  %total = sched.alloc gradients : !total
  sched.loop 2 {
    %term = sched.alloc gradients : !term
    %vector = sched.view %term[0] : !term to memref<8xbf16>
    %matrix = sched.view %term[16] : !term to !x
    sched.call "matmul" (lhs = %x, rhs = %x) to (result = %matrix) : !x, !x, !x
    sched.clear %vector : memref<8xbf16>
    sched.sum %term, %total, %total : !term, !total, !total
  }
  return
}

// CHECK-LABEL: func @the_first_term_needs_no_buffer
// CHECK-NEXT: %[[TOTAL:.+]] = sched.alloc gradients : memref<16xf32>
// CHECK-NEXT: %[[PART:.+]] = sched.view %[[TOTAL]][0]
// CHECK-NEXT: sched.call "matmul" (lhs = %arg0, rhs = %arg0) to (result = %[[PART]]) :
// CHECK-NEXT: return
func.func @the_first_term_needs_no_buffer(%x: !x) {
  %term = sched.alloc gradients : !x
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %term) : !x, !x, !x
  %total = sched.alloc gradients : memref<16xf32>
  sched.sum %term, %total : !x, memref<16xf32>
  return
}

// CHECK-LABEL: func @a_product_with_another_reader_stays
// CHECK: sched.sum
func.func @a_product_with_another_reader_stays(%x: !x) {
  %term = sched.alloc gradients : !x
  %total = sched.alloc gradients : memref<16xf32>
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %term) : !x, !x, !x
  sched.copy %term, %x : !x, !x
  sched.sum %term, %total : !x, memref<16xf32>
  return
}

// CHECK-LABEL: func @a_total_that_is_in_use_stays
// CHECK: sched.sum
func.func @a_total_that_is_in_use_stays(%x: !x) {
  %term = sched.alloc gradients : !x
  %total = sched.alloc gradients : memref<16xf32>
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %term) : !x, !x, !x
  sched.clear %total : memref<16xf32>
  sched.sum %term, %total, %total : !x, memref<16xf32>, memref<16xf32>
  return
}

// CHECK-LABEL: func @float16_is_left_to_overflow
// CHECK: sched.sum
func.func @float16_is_left_to_overflow(%x: memref<4x4xf16>) {
  %term = sched.alloc gradients : memref<4x4xf16>
  %total = sched.alloc gradients : memref<16xf32>
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %term) : memref<4x4xf16>, memref<4x4xf16>, memref<4x4xf16>
  sched.sum %term, %total : memref<4x4xf16>, memref<16xf32>
  return
}

// CHECK-LABEL: func @calls_that_add_to_each_other_all_move
// CHECK: %[[PART:.+]] = sched.view
// CHECK-NEXT: sched.call "matmul" (lhs = %arg0, rhs = %arg0, addend = %[[PART]]) to (result = %[[PART]])
// CHECK-NEXT: sched.call "lookup_grad" ({{.*}}, addend = %[[PART]]) to (result = %[[PART]])
// CHECK-NEXT: return
func.func @calls_that_add_to_each_other_all_move(%x: !x, %i: memref<4xi32>) {
  %term = sched.alloc gradients : memref<4x4xf32>
  %total = sched.alloc gradients : memref<16xf32>
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %term) : !x, !x, memref<4x4xf32>
  sched.call "lookup_grad" (indices = %i, updates = %x, addend = %term) to (result = %term)
      : memref<4xi32>, !x, memref<4x4xf32>, memref<4x4xf32>
  sched.sum %term, %total, %total : memref<4x4xf32>, memref<16xf32>, memref<16xf32>
  return
}

// CHECK-LABEL: func @a_reduction_on_cpu_ranks_adds_to_the_total
// CHECK-NEXT: %[[TOTAL:.+]] = sched.alloc gradients : memref<24xf32>
// CHECK-NEXT: sched.collective reduce_scatter %arg0 to %[[TOTAL]] plus %[[TOTAL]]
// CHECK-NEXT: return
func.func @a_reduction_on_cpu_ranks_adds_to_the_total(%whole: memref<48xbf16>) {
  %total = sched.alloc gradients : !total
  %term = sched.alloc gradients : !term
  sched.collective reduce_scatter %whole to %term {group_size = 2} : memref<48xbf16> to !term
  sched.sum %term, %total, %total : !term, !total, !total
  return
}
