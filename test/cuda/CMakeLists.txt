# The device code, compiled as C++ for Emulator.cpp. A misaligned vector would fault on a GPU, so it
# traps here, as does an index outside a tile. AddressSanitizer sees an access past any operand or
# past shared memory. It cannot follow returns across fibers.
get_target_property(device_sources ZeroccKernelsCuda ZEROCC_DEVICE_SOURCES)
set(traps alignment,array-bounds,signed-integer-overflow)
set(addresses -fsanitize=address -fsanitize-address-use-after-return=never)
set_source_files_properties(${device_sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-ffp-contract=off;-fsanitize=${traps};-fsanitize-trap=${traps};${addresses}")

add_library(ZeroccCudaStandIns STATIC ${device_sources} Emulator.cpp EmulatedTensorCores.cpp
                                      fake/BlasLt.cpp fake/Cudnn.cpp fake/Cutlass.cpp
                                      fake/Nccl.cpp fake/Runtime.cpp)
target_link_libraries(ZeroccCudaStandIns PUBLIC ZeroccKernelsCudaHost ZeroccRuntimeCudaHost)
target_link_options(ZeroccCudaStandIns INTERFACE -fsanitize=address)

zerocc_unit_test(zerocc-cuda-tests
  SOURCES AffinityTest.cpp AttentionTest.cpp CallTest.cpp CommunicatorTest.cpp DeviceTest.cpp
          EmulatorTest.cpp FusedAttentionTest.cpp GroupedMatmulTest.cpp LongRowsTest.cpp
          LookupsTest.cpp LowPrecisionTest.cpp MatmulTest.cpp QuantizeTest.cpp RoutingTest.cpp
          ScaledMatmulTest.cpp StepTest.cpp SumsTest.cpp TuningTest.cpp
  LIBRARIES ZeroccCudaStandIns)

# For test/runs/test_cuda_contract.py.
add_executable(zerocc-cuda-recorder Recorder.cpp)
target_link_libraries(zerocc-cuda-recorder PRIVATE ZeroccRuntime ZeroccCudaStandIns)
target_compile_options(zerocc-cuda-recorder PRIVATE -O0)
set_target_properties(zerocc-cuda-recorder PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)

zerocc_unit_test(zerocc-cuda-link-test SOURCES CudnnTest.cpp LinkTest.cpp
                                       LIBRARIES ZeroccRuntimeCuda)
