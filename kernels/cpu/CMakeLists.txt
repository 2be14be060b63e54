add_library(ZeroccKernelsCpu STATIC Attention.cpp Calls.cpp Elementwise.cpp GroupedTiles.cpp Isa.cpp
                                    Matmul.cpp OneDnn.cpp ThreadPool.cpp Workspace.cpp
                                    ${ZEROCC_CPU_CALLS})
# Only the library calls need oneDNN, and a CUDA binary pulls none of those from the archive.
target_link_libraries(ZeroccKernelsCpu PUBLIC ZeroccCalls Threads::Threads ZeroccOneDnn)

# Compiles `source` for one instruction set; `features` is clang's target attribute.
function(zerocc_vector_kernels source isa lanes features)
  cmake_path(GET source STEM stem)
  set(target ZeroccKernelsCpu${stem}_${isa})
  add_library(${target} OBJECT vector/${source})
  target_compile_definitions(${target} PRIVATE ZEROCC_ISA=${isa} ZEROCC_ISA_LANES=${lanes})
  if(features)
    target_compile_definitions(${target} PRIVATE "ZEROCC_ISA_FEATURES=\"${features}\"")
  endif()
  # -O3 lifts the tests of element types out of loops.
  target_compile_options(${target} PRIVATE -O3 -ffp-contract=off -fno-math-errno)
  target_sources(ZeroccKernelsCpu PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

zerocc_vector_kernels(Table.cpp baseline 4 "")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 avx2,fma,f16c)
  zerocc_vector_kernels(Table.cpp avx2 8 ${avx2})
  zerocc_vector_kernels(FloatMatmul.cpp avx2 8 ${avx2})

  set(avx512 ${avx2},avx512f,avx512bw,avx512dq,avx512vl)
  zerocc_vector_kernels(Table.cpp avx512 16 ${avx512})
  zerocc_vector_kernels(Bf16Matmul.cpp avx512bf16 16 ${avx512},avx512bf16)
  zerocc_vector_kernels(Bf16Attention.cpp avx512bf16 16 ${avx512},avx512bf16)
endif()
