cmake_minimum_required(VERSION 3.25)

find_program(CMAKE_C_COMPILER clang-22)
find_program(CMAKE_CXX_COMPILER clang++-22)
project(zerocc VERSION 0.1.0 LANGUAGES C CXX)

include(tools/cmake/Toolchain.cmake)
if(ZEROCC_CUDA)
  include(tools/cmake/Cuda.cmake)
endif()
include(tools/cmake/Libraries.cmake)

add_subdirectory(kernels)
add_subdirectory(runtime)
add_subdirectory(dialects)
add_subdirectory(passes)
add_subdirectory(compiler)
add_subdirectory(tools)
include(tools/cmake/Install.cmake)

option(ZEROCC_BUILD_TESTS "Build the unit tests" ON)
if(ZEROCC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()

add_subdirectory(docs/reference)
