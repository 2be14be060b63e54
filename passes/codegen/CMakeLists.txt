# TableGen takes its search path from the directory.
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls)
mlir_tablegen(codegen-passes.md -gen-pass-doc)
add_public_tablegen_target(ZeroccCodegenIncGen)

add_library(ZeroccCodegen STATIC
  Arithmetic.cpp CodegenGpu.cpp CodegenHost.cpp Cubins.cpp CudaToolkit.cpp EmitMovement.cpp
  EmitReductions.cpp Emitter.cpp HostObject.cpp Index.cpp KernelShape.cpp Lowering.cpp Machine.cpp
  Tool.cpp)
add_dependencies(ZeroccCodegen ZeroccCodegenIncGen)
target_link_libraries(ZeroccCodegen PUBLIC ZeroccGraph ZeroccBase)
zerocc_use_mlir(ZeroccCodegen)

if(ZEROCC_CUDA)
  cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH cuda_root)
  cmake_path(GET NCCL_LIBRARY PARENT_PATH nccl_folder)
  cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_folder)
endif()
set_property(SOURCE CudaToolkit.cpp PROPERTY COMPILE_DEFINITIONS ZEROCC_CUDA_ROOT="${cuda_root}"
             ZEROCC_NCCL_FOLDER="${nccl_folder}" ZEROCC_CUDNN_FOLDER="${cudnn_folder}")
