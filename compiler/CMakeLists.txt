add_subdirectory(config)
add_subdirectory(import)
add_subdirectory(link)

add_library(ZeroccPipeline STATIC Compilation.cpp ExpertRanks.cpp LongRows.cpp LongestRow.cpp
                                  PassRunner.cpp Pipeline.cpp RowLengths.cpp emit/Commands.cpp
                                  emit/Emit.cpp emit/Enums.cpp)
target_link_libraries(ZeroccPipeline PUBLIC ZeroccPasses ZeroccFormats)
zerocc_use_mlir(ZeroccPipeline)
