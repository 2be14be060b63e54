# Compiler flags, dependencies and the helpers that every folder uses.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# With no build type the code is optimised and keeps its assertions.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-unused-parameter>"
                    "$<$<COMPILE_LANGUAGE:CXX>:-Wno-missing-designated-field-initializers>"
                    "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-Xclang -fno-pch-timestamp>")
add_link_options(-fuse-ld=lld)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR})

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_PCH_EXTSUM=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
  # CMake would also pass the header's absolute path, which ccache cannot make relative.
  set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS json)
# Static, so that the machines that run zerocc and its binaries need none of them.
find_library(MINIZIP_LIBRARY libminizip.a REQUIRED)
find_library(YAML_LIBRARY libyaml.a REQUIRED)
find_library(ZLIB_STATIC_LIBRARY libz.a REQUIRED)
find_library(ZSTD_LIBRARY libzstd.a REQUIRED)
find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# A precompiled header holds its checkout's path, so no two checkouts would share an object. ccache
# hashes a summary in its place, which is why `header` may include no header of the project.
function(zerocc_precompile target header versions)
  target_precompile_headers(${target} PRIVATE ${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/${header} hash)
  file(CONFIGURE OUTPUT CMakeFiles/${target}.dir/cmake_pch.hxx.pch.sum CONTENT "${hash} ${versions}")
endfunction()

# Gives each target the runtime's precompiled header.
function(zerocc_use_base)
  foreach(target ${ARGN})
    target_link_libraries(${target} PUBLIC ZeroccBase)
    target_precompile_headers(${target} REUSE_FROM ZeroccBase)
    target_compile_options(${target} PRIVATE -fPIC) # as in zerocc_use_mlir
  endforeach()
endfunction()

find_package(CUDAToolkit 13 QUIET)
option(ZEROCC_CUDA "Build the CUDA target" ${CUDAToolkit_FOUND})

# Gives a library or tool MLIR, and the precompiled header that makes it quick to compile.
function(zerocc_use_mlir target)
  target_link_libraries(${target} PUBLIC ZeroccMLIR)
  target_precompile_headers(${target} REUSE_FROM ZeroccMLIR)
  # Optimising the compiler itself further doubles its build time and gains little.
  target_compile_options(${target} PRIVATE -O1)
  # An executable would get -fPIE, with which clang refuses the library's precompiled header.
  target_compile_options(${target} PRIVATE -fPIC)
endfunction()
