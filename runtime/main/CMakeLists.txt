# The runners: for each target, a training binary with no job yet. See runtime/formats/Binary.h.

add_library(ZeroccMain STATIC Main.cpp)
target_link_libraries(ZeroccMain PUBLIC ZeroccRuntime)
zerocc_use_base(ZeroccMain)

# The compiler overwrites this path with the folders of the libraries, so it is long.
string(REPEAT / 4096 room)
set(unfilled_path /zerocc-unfilled-library-path${room})

add_custom_target(ZeroccRunners)
function(zerocc_runner target library)
  add_executable(runner-${target} $<TARGET_OBJECTS:ZeroccMain>)
  target_link_libraries(runner-${target} PRIVATE ZeroccRuntime ${library})
  # Hiding the static libstdc++ keeps it apart from the shared one that vendor libraries load.
  # Generated kernels may call any function of libm.
  target_link_options(runner-${target} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:-lm,--gc-sections,--as-needed,--exclude-libs=ALL,-rpath=${unfilled_path})
  set_target_properties(runner-${target} PROPERTIES SKIP_BUILD_RPATH ON
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/zerocc)
  add_dependencies(ZeroccRunners runner-${target})
  install(PROGRAMS $<TARGET_FILE:runner-${target}> DESTINATION lib/zerocc COMPONENT native)
endfunction()

zerocc_runner(cpu ZeroccRuntimeCpu)
if(ZEROCC_CUDA)
  zerocc_runner(cuda ZeroccRuntimeCuda)
endif()
