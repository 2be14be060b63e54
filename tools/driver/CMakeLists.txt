add_library(ZeroccDriver STATIC Cache.cpp Calibrate.cpp CommandLine.cpp Compile.cpp
                                CompileOptions.cpp Convert.cpp Doctor.cpp Hosts.cpp Merge.cpp
                                NvidiaPackages.cpp Preview.cpp Remedies.cpp ReplaceTensors.cpp
                                TokensToTrain.cpp Vocabulary.cpp)
target_link_libraries(ZeroccDriver PUBLIC ZeroccImport ZeroccLink ZeroccPipeline ZeroccRuntime)
zerocc_use_mlir(ZeroccDriver)

add_executable(zerocc Main.cpp)
target_link_libraries(zerocc PRIVATE ZeroccDriver)
add_dependencies(zerocc ZeroccRunners)
