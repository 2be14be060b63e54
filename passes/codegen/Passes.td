// Defines the passes that generate code for fused kernels, on the host and the GPU.

#ifndef ZEROCC_PASSES_CODEGEN_PASSES_TD
#define ZEROCC_PASSES_CODEGEN_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar EmittedDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                          "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
                          "::mlir::vector::VectorDialect"];

def CodegenHost : Pass<"codegen-host", "::mlir::ModuleOp"> {
  let summary = "Turns each kernel into a function of vector loops";
  let description = [{
    Before: nothing in the module launches its `graph.kernel` ops.

    After: each is a `func.func` that takes a flat memref for every input and output, then the
    first and the end of a range of its `codegen.work_items`. A work item is a row, or a part of one
    when the rows are few and none is reduced. bf16 is held as `i16`.

    Numerics: every op rounds to its result type. The order of a sum along the last axis depends on
    `lanes`, and not on how work items are divided among threads.

    ```mlir
    func.func @double(%x: memref<256xf32>, %y: memref<256xf32>, %begin: index, %end: index)
        attributes {codegen.work_items = 4} {
      scf.for %row = %begin to %end step %c1 {
        scf.for %trip = %c0 to %c4 step %c1 {
          %value = vector.load %x[%offset] : memref<256xf32>, vector<16xf32>
          ...
    ```
  }];
  let options = [Option<"lanes", "lanes", "unsigned", "16",
                        "The float32 lanes of a vector: a power of two up to 64">];
  let dependentDialects = EmittedDialects # ["::mlir::func::FuncDialect"];
}

def CodegenGpu : Pass<"codegen-gpu", "::mlir::ModuleOp"> {
  let summary = "Turns each kernel into a GPU function";
  let description = [{
    Before: nothing in the module launches its `graph.kernel` ops, and their names are C
    identifiers.

    After: each is a `gpu.func` of one `gpu.module`, which takes a flat memref for every input and
    output and states its launch in `known_grid_size` and `known_block_size`. A row that is reduced
    gets a warp or a block. Any other gets a thread for each 16 bytes.

    Numerics: every op rounds to its result type. Threads combine their sums by shuffles, and warps
    through shared memory, in a fixed order.
  }];
  let dependentDialects = EmittedDialects # ["::mlir::gpu::GPUDialect"];
}

#endif // ZEROCC_PASSES_CODEGEN_PASSES_TD
