add_subdirectory(base)
add_subdirectory(formats)
add_subdirectory(profile)
add_subdirectory(flags)

# Ranks prove themselves with its HMAC. Static, so that a compiled binary does not need it.
find_library(SODIUM_LIBRARY libsodium.a REQUIRED)

# All of a training binary that is the same for every target.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     calibrate/*.cpp checkpoint/*.cpp data/*.cpp exec/*.cpp launch/*.cpp train/*.cpp weights/*.cpp)
add_library(ZeroccRuntime STATIC ${sources})
target_link_libraries(ZeroccRuntime PUBLIC ZeroccRunFlags ZeroccProfile
                      PRIVATE ${SODIUM_LIBRARY})

add_library(ZeroccRuntimeCpu STATIC cpu/Backend.cpp cpu/Communicator.cpp cpu/Device.cpp
                                    cpu/GeneratedKernels.cpp cpu/Linked.cpp cpu/Mesh.cpp
                                    cpu/Network.cpp cpu/Staging.cpp cpu/Streams.cpp)
target_link_libraries(ZeroccRuntimeCpu PUBLIC ZeroccRuntime ZeroccKernelsCpu)

zerocc_use_base(ZeroccFormats ZeroccRunFlags ZeroccRuntime ZeroccRuntimeCpu ZeroccProfile)

if(ZEROCC_CUDA)
  add_subdirectory(cuda)
endif()
add_subdirectory(main)
