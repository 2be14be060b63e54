# The readers alone, compiled again under libFuzzer and the sanitizers. `run` builds and runs them.

set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(sanitizers -fsanitize=fuzzer,address,undefined)
add_compile_options(${sanitizers} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -gline-tables-only
                    -O0 -fPIC -ffunction-sections)
add_link_options(${sanitizers} -Wl,--gc-sections)

get_target_property(base ZeroccBase SOURCES)
list(TRANSFORM base PREPEND ${PROJECT_SOURCE_DIR}/runtime/base/)
add_library(ZeroccFuzz STATIC Fuzz.cpp ${base})
target_link_libraries(ZeroccFuzz PUBLIC Boost::json ZeroccFmt ${ZLIB_STATIC_LIBRARY})
target_precompile_headers(ZeroccFuzz PRIVATE ${PROJECT_SOURCE_DIR}/runtime/base/Precompiled.h)
add_dependencies(ZeroccFuzz ZeroccPlanSchema)

# zerocc_fuzzer(NAME SOURCES ... [LIBRARIES ...]) builds NAME.cpp, whose first inputs are in
# seeds/NAME. SOURCES are the reader's, from the top of the project; LIBRARIES are not watched.
function(zerocc_fuzzer name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  list(TRANSFORM ARG_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(fuzz-${name} ${name}.cpp ${ARG_SOURCES})
  target_include_directories(fuzz-${name} SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  target_link_libraries(fuzz-${name} PRIVATE ZeroccFuzz ${ARG_LIBRARIES})
  target_precompile_headers(fuzz-${name} REUSE_FROM ZeroccFuzz)
endfunction()

zerocc_fuzzer(plan SOURCES runtime/formats/Plan.cpp runtime/formats/Validate.cpp
              LIBRARIES ZeroccReport)
set(config compiler/config)
zerocc_fuzzer(deepspeed SOURCES ${config}/DeepSpeedConfig.cpp ${config}/Extensions.cpp
              ${config}/Field.cpp ${config}/Resolve.cpp LIBRARIES ZeroccConfig LLVM)
zerocc_fuzzer(flags SOURCES ${config}/LlamaFactory.cpp ${config}/Yaml.cpp
              LIBRARIES ZeroccConfig LLVM)
zerocc_fuzzer(hardware SOURCES ${config}/Field.cpp ${config}/Hardware.cpp ${config}/Units.cpp
              LIBRARIES LLVM)
set(weights runtime/formats/NumberType.cpp runtime/formats/Safetensors.cpp)
zerocc_fuzzer(safetensors SOURCES ${weights} runtime/data/TensorRows.cpp
              LIBRARIES ZeroccRuntime)
zerocc_fuzzer(data SOURCES runtime/data/Dataset.cpp runtime/data/Spool.cpp
              runtime/formats/TokenFile.cpp runtime/data/TokenRows.cpp
              LIBRARIES ZeroccRuntime)
zerocc_fuzzer(checkpoint SOURCES runtime/formats/CheckpointManifest.cpp
                                 runtime/formats/CheckpointShards.cpp ${weights})

get_target_property(aten ZeroccAten SOURCES)
list(TRANSFORM aten PREPEND compiler/import/torch/)
zerocc_fuzzer(archive SOURCES runtime/formats/Archive.cpp ${weights} ${aten} LIBRARIES ZeroccImport)
