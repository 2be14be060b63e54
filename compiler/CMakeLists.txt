add_subdirectory(config)
add_subdirectory(import)
add_subdirectory(link)

add_library(ZeroccPipeline STATIC Pipeline.cpp RowLengths.cpp emit/Commands.cpp emit/Emit.cpp)
target_link_libraries(ZeroccPipeline PUBLIC ZeroccPasses ZeroccFormats)
zerocc_use_mlir(ZeroccPipeline)
