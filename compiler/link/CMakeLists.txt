set(shared_targets ZeroccMain ZeroccRuntime ZeroccRunFlags ZeroccProfile ZeroccFormats ZeroccBase
                   ZeroccCalls ZeroccFmt)
set(cpu_targets ${shared_targets} ZeroccRuntimeCpu ZeroccKernelsCpu)
set(shared_libraries $<TARGET_FILE:Boost::json> ${MINIZIP_LIBRARY} ${ZLIB_STATIC_LIBRARY}
                     ${SODIUM_LIBRARY})
set(cpu_libraries ${shared_libraries} -ldnnl -lgomp)
if(ZEROCC_CUDA)
  # Of the CPU kernels it takes only the update, for offload, and so needs no oneDNN.
  set(cuda_targets ${shared_targets} ZeroccRuntimeCuda ZeroccKernelsCuda ZeroccKernelsCpu)
  # NCCL and cuDNN need not be in the toolkit's folders, which Link.cpp adds.
  cmake_path(GET NCCL_LIBRARY PARENT_PATH nccl_folder)
  cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_folder)
  set(cuda_libraries ${shared_libraries} -lcudart_static -lcublasLt -lnvrtc -ldl -lrt
                     ${NCCL_LIBRARY} -Xlinker -rpath=${nccl_folder}
                     ${CUDNN_LIBRARY} -Xlinker -rpath=${cudnn_folder})
endif()

# Everything that `zerocc compile` links into a training binary.
add_custom_target(ZeroccRuntimeLibraries)
add_dependencies(ZeroccRuntimeLibraries ${cpu_targets} ${cuda_targets})

list(TRANSFORM cpu_targets REPLACE ".+" "lib\\0.a" OUTPUT_VARIABLE cpu_archives)
list(TRANSFORM cuda_targets REPLACE ".+" "lib\\0.a" OUTPUT_VARIABLE cuda_archives)
foreach(list cpu_archives cuda_archives cpu_libraries cuda_libraries)
  list(TRANSFORM ${list} REPLACE ".+" "\"\\0\"")
  list(JOIN ${list} ", " ${list})
endforeach()
configure_file(Libraries.h.in Libraries.h.in @ONLY)
file(GENERATE OUTPUT Libraries.h INPUT ${CMAKE_CURRENT_BINARY_DIR}/Libraries.h.in)

add_library(ZeroccLink STATIC Link.cpp)
target_link_libraries(ZeroccLink PUBLIC ZeroccCodegen ZeroccFormats)
zerocc_use_mlir(ZeroccLink)
