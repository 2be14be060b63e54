// RUN: zerocc-opt %s --graph-decompose | FileCheck %s

// CHECK-LABEL: func @stop_gradient_goes
// CHECK-SAME: (%[[X:.+]]: tensor<4xf32>)
// CHECK-NEXT: return %[[X]]
func.func @stop_gradient_goes(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = graph.stop_gradient %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func @noise_is_centred_and_scaled
// CHECK-SAME: (%[[X:.+]]: tensor<4xf32>, %[[BOUND:.+]]: tensor<4xf32>, %[[KEYS:.+]]: tensor<1x2xi32>)
// CHECK: %[[RANDOM:.+]] = graph.random %[[KEYS]]
// CHECK: %[[TWICE:.+]] = arith.mulf %[[RANDOM]]
// CHECK: %[[UNIT:.+]] = arith.subf %[[TWICE]]
// CHECK-NEXT: %[[NOISE:.+]] = arith.mulf %[[UNIT]], %[[BOUND]]
// CHECK-NEXT: arith.addf %[[X]], %[[NOISE]]
func.func @noise_is_centred_and_scaled(%x: tensor<4xf32>, %bound: tensor<4xf32>,
    %keys: tensor<1x2xi32>) -> tensor<4xf32> {
  %y = graph.noise %x, %bound, %keys
      : (tensor<4xf32>, tensor<4xf32>, tensor<1x2xi32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func @dropout_compares_random_numbers_and_rescales
// CHECK-SAME: (%[[X:.+]]: tensor<4xf32>, %[[KEYS:.+]]: tensor<1x2xi32>)
// CHECK-NEXT: %[[SALT:.+]] = graph.constant dense<7>
// CHECK-NEXT: %[[RANDOM:.+]] = graph.random %[[KEYS]], %[[SALT]]
// CHECK-NEXT: %[[RATE:.+]] = arith.constant dense<7.500000e-01>
// CHECK-NEXT: %[[DROPPED:.+]] = arith.cmpf olt, %[[RANDOM]], %[[RATE]]
// CHECK-NEXT: %[[FACTOR:.+]] = arith.constant dense<4.000000e+00>
// CHECK-NEXT: %[[SCALED:.+]] = arith.mulf %[[X]], %[[FACTOR]]
// CHECK-NEXT: %[[ZERO:.+]] = arith.constant dense<0.000000e+00>
// CHECK-NEXT: arith.select %[[DROPPED]], %[[ZERO]], %[[SCALED]]
func.func @dropout_compares_random_numbers_and_rescales(%x: tensor<4xf32>,
    %keys: tensor<1x2xi32>) -> tensor<4xf32> {
  %y = graph.dropout %x, %keys {rate = 0.75 : f32, salt = 7 : i32}
      : (tensor<4xf32>, tensor<1x2xi32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func @softmax_subtracts_the_maximum
// CHECK-SAME: (%[[X:.+]]: tensor<2x8xf32>,
// CHECK: %[[MAX:.+]] = graph.reduce max %[[X]] axis 1
// CHECK-NEXT: %[[SPREAD:.+]] = graph.broadcast %[[MAX]]
// CHECK-NEXT: %[[SHIFTED:.+]] = arith.subf %[[X]], %[[SPREAD]]
// CHECK-NEXT: math.exp %[[SHIFTED]]
func.func @softmax_subtracts_the_maximum(%x: tensor<2x8xf32>, %t: tensor<2xi32>) -> tensor<1xf32> {
  %sum, %count = graph.cross_entropy %x, %t : tensor<2x8xf32>, tensor<2xi32>
  return %sum : tensor<1xf32>
}

// CHECK-LABEL: func @logits_exist_a_chunk_at_a_time
// CHECK-SAME: (%[[X:.+]]: tensor<5x4xf32>, %[[W:.+]]: tensor<8x4xf32>,
// CHECK: %[[FIRST:.+]] = graph.slice %[[X]] axis 0 from 0
// CHECK-NEXT: graph.matmul %[[FIRST]], %[[W]] {{.*}} -> tensor<3x8xf32>
// CHECK: %[[REST:.+]] = graph.slice %[[X]] axis 0 from 3
// CHECK-NEXT: graph.matmul %[[REST]], %[[W]] {{.*}} -> tensor<2x8xf32>
func.func @logits_exist_a_chunk_at_a_time(%x: tensor<5x4xf32>, %w: tensor<8x4xf32>,
    %t: tensor<5xi32>) -> tensor<1xf32> {
  %sum = graph.linear_cross_entropy %x, %w, %t chunk 3
      : tensor<5x4xf32>, tensor<8x4xf32>, tensor<5xi32>
  return %sum : tensor<1xf32>
}

// CHECK-LABEL: func @long_sum_down_the_rows_has_two_stages
// CHECK-NEXT: %[[BLOCKS:.+]] = graph.reshape {{.*}} -> tensor<4x32x8xf32>
// CHECK-NEXT: %[[PARTS:.+]] = graph.reduce sum %[[BLOCKS]] axis 1
// CHECK-NEXT: graph.reduce sum %[[PARTS]] axis 0
func.func @long_sum_down_the_rows_has_two_stages(%x: tensor<128x8xf32>) -> tensor<1x8xf32> {
  %y = graph.reduce sum %x axis 0 : (tensor<128x8xf32>) -> tensor<1x8xf32>
  return %y : tensor<1x8xf32>
}

// CHECK-LABEL: func @softmax_of_a_hidden_row_is_zeros
// CHECK: %[[MAX:.+]] = graph.reduce max
// CHECK: %[[HIDDEN:.+]] = arith.cmpf oeq, %[[MAX]]
// CHECK: arith.select %[[HIDDEN]], %{{.+}}, %[[MAX]]
// CHECK: math.exp
// CHECK: arith.select %[[HIDDEN]]
func.func @softmax_of_a_hidden_row_is_zeros(%x: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %y = graph.softmax %x : tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}

// CHECK-LABEL: func @windows_are_gathered
// CHECK-SAME: (%[[X:.+]]: tensor<3x8xf32>, %[[AT:.+]]: tensor<2x2xi32>,
// CHECK-NEXT: graph.gather %[[X]], %[[AT]]
func.func @windows_are_gathered(%x: tensor<3x8xf32>, %at: tensor<2x2xi32>,
    %readers: tensor<3x2xi32>) -> tensor<2x2x8xf32> {
  %y = graph.windows %x, %at, %readers
      : (tensor<3x8xf32>, tensor<2x2xi32>, tensor<3x2xi32>) -> tensor<2x2x8xf32>
  return %y : tensor<2x2x8xf32>
}
