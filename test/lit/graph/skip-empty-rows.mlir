// RUN: zerocc-opt %s --graph-decompose --graph-fuse --graph-skip-empty-rows | FileCheck %s

!rows = tensor<8x128xf32>
!stack = tensor<2x128x128xf32>

// CHECK: graph.kernel @[[SKIPPING:[a-z0-9_]+]] attributes {expected_rows = 2 : i64}

// CHECK-LABEL: func @looked_up
// CHECK: %{{.+}}, %[[SOURCES:.+]], %{{.+}} = graph.group_by
// CHECK: graph.grouped_matmul {{.*}} skips_rest
// CHECK: graph.launch @[[SKIPPING]](%{{.+}}, %[[SOURCES]])
// CHECK: graph.grouped_matmul {{.*}} skips_rest
func.func @looked_up(%x: !rows, %w: !stack, %keys: tensor<8xi32>) -> !rows {
  %sizes, %sources, %places = graph.group_by %keys : (tensor<8xi32>) -> (tensor<2xi32>, tensor<8xi32>, tensor<8xi32>)
  %0 = graph.grouped_matmul %x, %w groups %sizes {expected_rows = 2 : i64} : (!rows, !stack, tensor<2xi32>) -> !rows
  %1 = math.exp %0 : !rows
  %2 = graph.grouped_matmul %1, %w groups %sizes {expected_rows = 2 : i64} : (!rows, !stack, tensor<2xi32>) -> !rows
  %3 = graph.gather %2, %places : (!rows, tensor<8xi32>) -> !rows
  return %3 : !rows
}

// A sum over all rows, and a lookup by other indices, need the zeros.
// CHECK-LABEL: func @mixed
// CHECK-NOT: skips_rest
func.func @mixed(%x: !rows, %w: !stack, %keys: tensor<8xi32>) -> (tensor<1x128xf32>, !rows) {
  %sizes, %sources, %places = graph.group_by %keys : (tensor<8xi32>) -> (tensor<2xi32>, tensor<8xi32>, tensor<8xi32>)
  %0 = graph.grouped_matmul %x, %w groups %sizes {expected_rows = 2 : i64} : (!rows, !stack, tensor<2xi32>) -> !rows
  %1 = graph.reduce sum %0 axis 0 : (!rows) -> tensor<1x128xf32>
  %2 = graph.grouped_matmul %x, %w groups %sizes {expected_rows = 2 : i64} : (!rows, !stack, tensor<2xi32>) -> !rows
  %3 = graph.gather %2, %sources : (!rows, tensor<8xi32>) -> !rows
  return %1, %3 : tensor<1x128xf32>, !rows
}
