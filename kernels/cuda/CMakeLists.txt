set(device_sources Attention.cu AttentionGrad.cu Beat.cu Decode.cu Documents.cu Float8Matrices.cu
                   Float8Shards.cu GroupedMatmul.cu Lines.cu Lookups.cu MmaAttention.cu
                   MmaAttentionGrad.cu MmaGroupedMatmul.cu Norm.cu Routing.cu Step.cu Sums.cu)

# Host code that calls NVIDIA's libraries. The tests link the same objects to stand-ins.
add_library(ZeroccKernelsCudaHost OBJECT Calls.cpp FusedAttention.cpp HeadByHead.cpp Matmul.cpp
                                         PackedAttention.cpp Queue.cpp ${ZEROCC_CUDA_CALLS})
target_include_directories(ZeroccKernelsCudaHost SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(ZeroccKernelsCudaHost PUBLIC ZeroccCalls)

# Hopper's own instructions need the target sm_90a. NDEBUG removes CUTLASS's assertions on the device.
add_library(ZeroccCutlass OBJECT Cutlass.cu)
set_target_properties(ZeroccCutlass PROPERTIES CUDA_ARCHITECTURES OFF)
target_include_directories(ZeroccCutlass SYSTEM PRIVATE ${CUTLASS_INCLUDE_DIR})
target_compile_definitions(ZeroccCutlass PRIVATE NDEBUG)
target_compile_options(ZeroccCutlass PRIVATE --generate-code=arch=compute_90a,code=sm_90a
                       --expt-relaxed-constexpr -Xptxas=--warn-on-spills,--warning-as-error)

add_library(ZeroccKernelsCuda STATIC ${device_sources} Cudnn.cpp Nvrtc.cpp
                                     $<TARGET_OBJECTS:ZeroccCutlass>
                                     $<TARGET_OBJECTS:ZeroccKernelsCudaHost>)
# CUDA::nvrtc would also link the driver, and then no program would start without one.
target_link_libraries(ZeroccKernelsCuda PUBLIC ZeroccCalls CUDA::cudart_static CUDA::cublasLt
                                                ${CUDA_nvrtc_LIBRARY} ${CUDNN_LIBRARY})
target_include_directories(ZeroccKernelsCuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR}
                                                            ${CUDNN_FRONTEND_INCLUDE_DIR})
# The frontend is large, and runs only while a step is prepared or captured.
set_source_files_properties(Cudnn.cpp PROPERTIES COMPILE_OPTIONS -O0
                                                 COMPILE_DEFINITIONS CUDNN_FRONTEND_SKIP_JSON_LIB)
# Only an explicit fmaf is fused, so that the GPU rounds where the source and its emulation do.
target_compile_options(ZeroccKernelsCuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xptxas=--warn-on-spills,--warning-as-error>")

list(TRANSFORM device_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set_target_properties(ZeroccKernelsCuda PROPERTIES ZEROCC_DEVICE_SOURCES "${device_sources}")
