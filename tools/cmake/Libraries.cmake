# The large libraries. A build for this machine links its shared ones, which is quick. A build for
# the wheel links the same objects to static ones and to an old glibc; see tools/build-wheel.

set(ZEROCC_PORTABLE "" CACHE PATH "The folder with the sysroot and oneDNN, to link for the wheel")

add_library(ZeroccLlvmLibraries INTERFACE)
add_library(ZeroccMlirLibraries INTERFACE)
add_library(ZeroccOneDnn INTERFACE)

find_library(LLD_ELF_LIBRARY liblldELF.a PATHS ${LLVM_LIBRARY_DIR} NO_DEFAULT_PATH REQUIRED)
add_library(ZeroccLld INTERFACE)
target_link_libraries(ZeroccLld INTERFACE ${LLD_ELF_LIBRARY} ${LLVM_LIBRARY_DIR}/liblldCommon.a
                      ZeroccLlvmLibraries ${ZLIB_STATIC_LIBRARY} ${ZSTD_LIBRARY})

add_library(ZeroccSupplements STATIC EXCLUDE_FROM_ALL tools/wheel/Supplements.cpp)

if(NOT ZEROCC_PORTABLE)
  target_link_libraries(ZeroccLlvmLibraries INTERFACE LLVM)
  target_link_libraries(ZeroccMlirLibraries INTERFACE MLIR LLVM)
  # oneDNN's CMake package would demand OpenCL.
  target_link_libraries(ZeroccOneDnn INTERFACE dnnl gomp)
  return()
endif()

# The CMake targets of these archives would bring in the shared LLVM. lld takes them in any order.
file(GLOB llvm_archives ${LLVM_LIBRARY_DIR}/libLLVM*.a)
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
target_link_libraries(ZeroccLlvmLibraries INTERFACE ${llvm_archives} ${ZLIB_STATIC_LIBRARY}
                      ${ZSTD_LIBRARY})
target_link_libraries(ZeroccMlirLibraries INTERFACE ${mlir_archives} ZeroccLlvmLibraries)

set(bundled libdnnl.so.2 libgomp.so.1)
list(TRANSFORM bundled PREPEND ${ZEROCC_PORTABLE}/bundled/)
target_link_libraries(ZeroccOneDnn INTERFACE ${bundled})
install(FILES ${bundled} DESTINATION lib/zerocc COMPONENT native)
install(DIRECTORY ${ZEROCC_PORTABLE}/licenses DESTINATION share/zerocc COMPONENT native)

set(triple ${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu)
file(GLOB gcc_folder ${ZEROCC_PORTABLE}/toolchain/lib/gcc/${triple}/*)
add_link_options(--target=${triple} --sysroot=${ZEROCC_PORTABLE}/toolchain/${triple}/sysroot
                 --gcc-install-dir=${gcc_folder} -static-libstdc++ -static-libgcc
                 LINKER:--gc-sections,--as-needed,--strip-debug,--discard-all)

# lld starts every back end of LLVM. Empty functions, which come first, leave the unused ones out.
set(stubs "")
set(unused_targets ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused_targets X86 NVPTX)
foreach(target ${unused_targets})
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    string(APPEND stubs "extern \"C\" void LLVMInitialize${target}${part}() {}\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT UnusedTargets.cpp CONTENT "${stubs}")
target_sources(ZeroccSupplements PRIVATE ${PROJECT_BINARY_DIR}/UnusedTargets.cpp)

link_libraries(ZeroccSupplements -pthread dl rt)
