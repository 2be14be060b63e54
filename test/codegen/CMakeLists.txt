zerocc_unit_test(CodegenTest
  SOURCES GpuEmulator.cpp GpuTest.cpp HostTest.cpp Interpreter.cpp KernelSet.cpp LinkTest.cpp
          ModelKernels.cpp RandomKernels.cpp Runner.cpp
  LIBRARIES ZeroccLink ZeroccRuntimeCpu ${CMAKE_DL_LIBS})
zerocc_use_mlir(CodegenTest)
add_dependencies(CodegenTest ZeroccRunners)
# Emulated GPU kernels call back into the test.
target_link_options(CodegenTest PRIVATE "LINKER:--export-dynamic-symbol=zeroccEmulate*")
if(ZEROCC_CUDA)
  target_sources(CodegenTest PRIVATE CubinsTest.cpp)
  set_property(SOURCE LinkTest.cpp PROPERTY COMPILE_DEFINITIONS ZEROCC_CUDA)
endif()
