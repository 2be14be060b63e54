add_subdirectory(plan)
add_subdirectory(report)
add_subdirectory(support)

# What `zerocc train` shares with a training binary.
add_library(ZeroccRunFlags STATIC Hyperparameters.cpp RunFlags.cpp data/DataFlags.cpp
                                  launch/Launcher.cpp)
set_property(SOURCE RunFlags.cpp PROPERTY COMPILE_DEFINITIONS ZEROCC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ZeroccRunFlags PUBLIC ZeroccPlan)

# All of a training binary that is the same for every target.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     calibrate/*.cpp checkpoint/*.cpp data/*.cpp exec/*.cpp launch/*.cpp train/*.cpp weights/*.cpp)
list(REMOVE_ITEM sources data/DataFlags.cpp launch/Launcher.cpp)
add_library(ZeroccRuntime STATIC Hash.cpp ${sources})
target_link_libraries(ZeroccRuntime PUBLIC ZeroccRunFlags ZeroccTimeline
                      PRIVATE ${MINIZIP_LIBRARY} ${ZLIB_STATIC_LIBRARY})

add_library(ZeroccRuntimeCpu STATIC cpu/Backend.cpp cpu/Communicator.cpp cpu/Device.cpp
                                    cpu/Linked.cpp cpu/Network.cpp cpu/Staging.cpp cpu/Streams.cpp)
target_link_libraries(ZeroccRuntimeCpu PUBLIC ZeroccRuntime ZeroccKernelsCpu)

# Gloo comes only as a shared library, so Network.cpp embeds this one and loads it when needed.
find_library(GLOO_LIBRARY gloo REQUIRED)
add_library(ZeroccGlooShim MODULE cpu/GlooShim.cpp)
target_link_libraries(ZeroccGlooShim PRIVATE ${GLOO_LIBRARY})
set(shim ${CMAKE_CURRENT_BINARY_DIR}/libZeroccGlooShim.so)
set_target_properties(ZeroccGlooShim PROPERTIES CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(cpu/Network.cpp PROPERTIES OBJECT_DEPENDS ${shim}
                            COMPILE_DEFINITIONS ZEROCC_GLOO_SHIM="${shim}")
add_dependencies(ZeroccRuntimeCpu ZeroccGlooShim)

add_library(ZeroccMain STATIC Main.cpp)
target_link_libraries(ZeroccMain PUBLIC ZeroccRuntime)

zerocc_use_support(ZeroccMain ZeroccPlan ZeroccReport ZeroccRunFlags ZeroccRuntime ZeroccRuntimeCpu
                   ZeroccTimeline)

if(ZEROCC_CUDA)
  add_subdirectory(cuda)
endif()
