# nvcc and its own host compiler build the .cu files alone; clang builds and links the rest.

find_package(CUDAToolkit 13 REQUIRED)
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
# Cubins for Ampere, Hopper and both Blackwells, and Ampere's PTX for any other GPU.
set(CMAKE_CUDA_ARCHITECTURES 80 90-real 100-real 120-real)
set(CMAKE_CUDA_RUNTIME_LIBRARY None) # targets name CUDA::cudart_static themselves
enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # CMake 3.25.1 does not know it
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)

find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(FATAL_ERROR "The CUDA target needs cuDNN 9: install it, add its folder to "
                      "CMAKE_PREFIX_PATH, or configure with -DZEROCC_CUDA=OFF")
endif()
find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h
          HINTS ${PROJECT_SOURCE_DIR}/build/headers/include)
if(NOT CUDNN_FRONTEND_INCLUDE_DIR)
  message(FATAL_ERROR "The CUDA target needs cuDNN's frontend: run tools/setup, or configure with "
                      "-DZEROCC_CUDA=OFF")
endif()
find_path(CUTLASS_INCLUDE_DIR cutlass/cutlass.h HINTS ${PROJECT_SOURCE_DIR}/build/headers
          PATH_SUFFIXES cutlass_library/source/include)
if(NOT CUTLASS_INCLUDE_DIR)
  message(FATAL_ERROR "The CUDA target needs CUTLASS's headers: run tools/setup, or configure with "
                      "-DZEROCC_CUDA=OFF")
endif()
