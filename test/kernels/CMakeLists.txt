file(GLOB sources CONFIGURE_DEPENDS *.cpp)
zerocc_unit_test(zerocc-kernel-tests SOURCES ${sources} LIBRARIES ZeroccKernelsCpu)
