file(GLOB sources CONFIGURE_DEPENDS *.cpp)
zerocc_unit_test(RuntimeTests SOURCES ${sources}
                 LIBRARIES ZeroccConfig ZeroccRuntimeCpu ZeroccReport)
target_precompile_headers(RuntimeTests PRIVATE <gmock/gmock.h> <runtime/formats/Plan_generated.h>
                          <filesystem> <ranges>)
set_property(SOURCE UpgradeTest.cpp PROPERTY COMPILE_DEFINITIONS
             ZEROCC_TEST_FOLDER="${PROJECT_SOURCE_DIR}/test")
# The tests' own code is quick to run and slow to optimise.
target_compile_options(RuntimeTests PRIVATE -O0)
