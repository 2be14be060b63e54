// DEFINE: %{options} = "world-size=2 accumulation=4 type=bf16 gradient-type=bf16 offload-state=host"

// The phases may run one at a time, on IR that is printed and parsed between them.
// RUN: zerocc-opt %s --zerocc-pipeline=%{options} -o %t.whole
// RUN: zerocc-opt %s --graph-pipeline=%{options} | zerocc-opt --zero-pipeline=%{options} \
// RUN:   | zerocc-opt --sched-pipeline=%{options} -o %t.phases
// RUN: diff %t.whole %t.phases
// RUN: zerocc-opt %t.whole | FileCheck %s

// RUN: not zerocc-opt %s --zerocc-pipeline=stage=three 2>&1 | FileCheck %s --check-prefix=VALUE
// RUN: not zerocc-opt %s --zero-partition=stage=3 2>&1 | FileCheck %s --check-prefix=FOREIGN

// CHECK: sched.prediction = #sched.prediction<
// CHECK: sched.global @bucket0.master masters {{.*}}host
// CHECK-LABEL: func @step
// CHECK: sched.loop 2
// CHECK: sched.update adamw

// VALUE: 'three' is no value of 'stage'
// FOREIGN: no such option stage

!x = tensor<32x64xf32>
!w = tensor<64x64xf32>
graph.parameter @w : !w normal 0.02
func.func @model(%x: !x {graph.input = "column0"}, %t: tensor<32xi32> {graph.input = "column1"})
    -> (tensor<1xf32>, tensor<1xf32>) {
  %w = graph.read @w : !w
  %y = graph.matmul %x, %w : (!x, !w) -> !x
  %sum, %count = graph.cross_entropy %y, %t : !x, tensor<32xi32>
  return %sum, %count : tensor<1xf32>, tensor<1xf32>
}
