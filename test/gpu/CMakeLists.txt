# The programs that tools/gpu-check puts in a bundle. None is a test of this machine.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)

# NAME links NVIDIA's libraries, and NAME-emulated their stand-ins, for the rehearsal.
function(zerocc_gpu_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_library(${name}-objects OBJECT ${ARG_SOURCES})
  target_link_libraries(${name}-objects PUBLIC ZeroccKernelsCudaHost ${ARG_LIBRARIES})
  target_compile_definitions(${name}-objects PRIVATE ZEROCC_MIRRORED)

  add_executable(${name} $<TARGET_OBJECTS:${name}-objects>)
  target_link_libraries(${name} PRIVATE ZeroccKernelsCuda ${ARG_LIBRARIES})
  target_link_options(${name} PRIVATE -static-libstdc++ LINKER:--as-needed,--exclude-libs=ALL)

  add_executable(${name}-emulated $<TARGET_OBJECTS:${name}-objects>)
  target_link_libraries(${name}-emulated PRIVATE ZeroccCudaStandIns ${ARG_LIBRARIES})
endfunction()

zerocc_gpu_program(zerocc-gpu-rates SOURCES Rates.cpp)
zerocc_gpu_program(zerocc-gpu-tests
  SOURCES ../cuda/AttentionTest.cpp ../cuda/GroupedMatmulTest.cpp ../cuda/LookupsTest.cpp
          ../cuda/LowPrecisionTest.cpp ../cuda/MatmulTest.cpp ../cuda/QuantizeTest.cpp
          ../cuda/RoutingTest.cpp ../cuda/StepTest.cpp ../cuda/SumsTest.cpp DocumentsTest.cpp
          LibrariesTest.cpp Mirror.cpp TuningTest.cpp
  LIBRARIES GTest::gtest_main GTest::gmock)

add_library(ZeroccStoredKernels STATIC StoredKernels.cpp)
target_link_libraries(ZeroccStoredKernels PUBLIC ZeroccBase)
target_sources(zerocc-gpu-tests PRIVATE GeneratedTest.cpp) # the stand-ins cannot run a cubin
target_link_libraries(zerocc-gpu-tests PRIVATE ZeroccStoredKernels)

set(cases "$<FILTER:$<TARGET_OBJECTS:CodegenTest>,EXCLUDE,Test[.]cpp>")
add_executable(zerocc-store-kernels StoreKernels.cpp ${cases})
target_link_libraries(zerocc-store-kernels PUBLIC ZeroccLink ZeroccRuntimeCpu ZeroccStoredKernels
                                                  GTest::gtest ${CMAKE_DL_LIBS})
zerocc_use_mlir(zerocc-store-kernels)
target_link_options(zerocc-store-kernels PRIVATE "LINKER:--export-dynamic-symbol=zeroccEmulate*")
