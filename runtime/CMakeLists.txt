add_subdirectory(plan)
add_subdirectory(report)
add_subdirectory(support)

# What `zerocc train` shares with a training binary.
add_library(ZeroccRunFlags STATIC Hyperparameters.cpp RunFlags.cpp data/DataFlags.cpp
                                  launch/Launcher.cpp)
set_property(SOURCE RunFlags.cpp PROPERTY COMPILE_DEFINITIONS ZEROCC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ZeroccRunFlags PUBLIC ZeroccPlan)

# All of a training binary that is the same for every target.
add_library(
  ZeroccRuntime STATIC
  Hash.cpp
  calibrate/Calibrate.cpp calibrate/Fit.cpp calibrate/Probes.cpp
  checkpoint/Folder.cpp checkpoint/Manifest.cpp checkpoint/Shards.cpp checkpoint/State.cpp
  data/Batches.cpp data/DataLoader.cpp data/Dataset.cpp data/Hub.cpp data/PythonTool.cpp
  data/Spool.cpp data/TensorRows.cpp data/TokenFile.cpp data/TokenRows.cpp
  exec/Arena.cpp exec/Executor.cpp exec/Operands.cpp exec/Profile.cpp
  launch/Agreement.cpp launch/Cluster.cpp launch/Connection.cpp launch/Coordinator.cpp
  launch/LocalChannel.cpp launch/Processes.cpp launch/Ranks.cpp launch/Rendezvous.cpp
  launch/SharedMemory.cpp
  train/Checkpointer.cpp train/Resume.cpp train/TensorBoard.cpp
  train/Feeder.cpp train/Job.cpp train/Monitor.cpp train/Run.cpp train/Trainer.cpp
  weights/Archive.cpp weights/InitialWeights.cpp weights/ModelWriter.cpp weights/NumberType.cpp
  weights/RandomWeights.cpp weights/Safetensors.cpp)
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
