find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  message(FATAL_ERROR "The CUDA target needs NCCL: install it, add its folder to "
                      "CMAKE_PREFIX_PATH, or configure with -DZEROCC_CUDA=OFF")
endif()

# The tests link the same objects to stand-ins for NVIDIA's libraries.
add_library(ZeroccRuntimeCudaHost OBJECT Affinity.cpp Backend.cpp Communicator.cpp Device.cpp
                                         Graphs.cpp Heartbeat.cpp HostCalls.cpp Machine.cpp
                                         NcclSettings.cpp TunedMatmuls.cpp Watchdog.cpp)
target_include_directories(ZeroccRuntimeCudaHost SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS}
                                                               ${NCCL_INCLUDE_DIR})
target_link_libraries(ZeroccRuntimeCudaHost PUBLIC ZeroccKernelsCpu ZeroccFormats Threads::Threads
                                                   ${CMAKE_DL_LIBS})
add_dependencies(ZeroccRuntimeCudaHost ZeroccPlanSchema)
zerocc_use_base(ZeroccRuntimeCudaHost)

add_library(ZeroccRuntimeCuda STATIC $<TARGET_OBJECTS:ZeroccRuntimeCudaHost>)
target_link_libraries(ZeroccRuntimeCuda PUBLIC ZeroccKernelsCpu ZeroccKernelsCuda ZeroccFormats
                                               ${NCCL_LIBRARY})
