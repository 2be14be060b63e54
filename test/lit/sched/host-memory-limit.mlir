// DEFINE: %{gpu} = sed s/TARGET/cuda/ %s | zerocc-opt --sched-place
// DEFINE: %{cpu} = sed s/TARGET/cpu/ %s | zerocc-opt --sched-place

// The limit holds to the byte, and neither a GPU's memory nor the disk counts.
// RUN: %{gpu} | zerocc-opt --sched-verify=host-memory-limit=2147483648
// RUN: %{gpu} | not zerocc-opt --sched-verify=host-memory-limit=2147483647
// RUN: %{gpu} | not zerocc-opt --sched-verify=host-memory-limit=1048576 2>&1 | FileCheck %s

// A CPU rank's device arena comes out of the same memory.
// RUN: %{cpu} | zerocc-opt --sched-verify=host-memory-limit=3221225472
// RUN: %{cpu} | not zerocc-opt --sched-verify=host-memory-limit=3221225471

// CHECK: error: what is offloaded needs 2.00 GiB of host memory a rank, and a rank has 1.00 MiB
// CHECK-SAME: "nvme"
module attributes {zero.hardware = {target = "TARGET"}} {
  sched.global @weights weights : memref<268435456xf32>
  sched.global @moment moments {host} : memref<536870912xf32>
  sched.global @master masters {disk} : memref<1073741824xf32>

  func.func @step() {
    return
  }
}
