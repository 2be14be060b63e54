// RUN: zerocc-opt %s --graph-choose-stored-types="nested spared=spared" | FileCheck %s --check-prefix=FOUR
// RUN: zerocc-opt %s --graph-choose-stored-types=fp8 2>&1 | FileCheck %s --check-prefix=FP8
// RUN: zerocc-opt %s --graph-shrink-moments | FileCheck %s --check-prefix=SMALL

// The embedding, the router and the head keep their type.
// FOUR: @table {{.*}}e-02{{$}}
// FOUR-NEXT: @plain {{.*}} {stored = !zero.blocks<64 x i4, i8, nf4>}
// FOUR-NEXT: @flipped {{.*}} {stored = !zero.blocks<64 x i4, i8, nf4>, transposed}
// FOUR-NEXT: @spared {{.*}}e-02{{$}}
// FOUR-NEXT: @router {{.*}}e-02{{$}}
// FOUR-NEXT: @head {{.*}}e-02{{$}}

// FP8: '--fp8' leaves 1 weights, such as 'spared', in the training type
// FP8: @plain {{.*}} {stored = f8E4M3FN}
// FP8-NEXT: @flipped {{.*}} {stored = f8E4M3FN, transposed}
// FP8-NOT: stored

// SMALL: @table {{.*}}e-02{{$}}
// SMALL-NEXT: @plain {{.*}} {small_moments}
// SMALL-NEXT: @flipped {{.*}}e-02{{$}}

graph.parameter @table : tensor<64x64xf32> normal 0.02
graph.parameter @plain : tensor<64x64xf32> normal 0.02
graph.parameter @flipped : tensor<64x32xf32> normal 0.02
graph.parameter @spared : tensor<8x32xf32> normal 0.02
graph.parameter @router : tensor<16x8xf32> normal 0.02
graph.parameter @head : tensor<64x2xf32> normal 0.02

func.func @model(%ids: tensor<4xi32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %table = graph.read @table : tensor<64x64xf32>
  %plain = graph.read @plain : tensor<64x64xf32>
  %flipped = graph.read @flipped : tensor<64x32xf32>
  %spared = graph.read @spared : tensor<8x32xf32>
  %router = graph.read @router : tensor<16x8xf32>
  %head = graph.read @head : tensor<64x2xf32>

  %0 = graph.gather %table, %ids : (tensor<64x64xf32>, tensor<4xi32>) -> tensor<4x64xf32>
  %1 = graph.matmul %0, %plain {transpose_rhs} : (tensor<4x64xf32>, tensor<64x64xf32>) -> tensor<4x64xf32>
  %2 = graph.matmul %1, %flipped : (tensor<4x64xf32>, tensor<64x32xf32>) -> tensor<4x32xf32>
  %3 = graph.matmul %2, %spared {transpose_rhs} : (tensor<4x32xf32>, tensor<8x32xf32>) -> tensor<4x8xf32>
  %4 = graph.matmul %3, %router {transpose_rhs} : (tensor<4x8xf32>, tensor<16x8xf32>) -> tensor<4x16xf32>
  %5 = graph.softmax %4 : tensor<4x16xf32>
  %6, %chosen = graph.top_k %5 : (tensor<4x16xf32>) -> (tensor<4x2xf32>, tensor<4x2xi32>)
  %7 = graph.matmul %6, %head {transpose_rhs} : (tensor<4x2xf32>, tensor<64x2xf32>) -> tensor<4x64xf32>
  %sum, %count = graph.cross_entropy %7, %ids : tensor<4x64xf32>, tensor<4xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}
