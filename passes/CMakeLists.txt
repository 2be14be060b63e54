# TableGen takes its search path from the directory.
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name Zerocc)
mlir_tablegen(passes.md -gen-pass-doc)
add_public_tablegen_target(ZeroccPassesIncGen)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     *.cpp graph/*.cpp planner/*.cpp sched/*.cpp zero/*.cpp)
add_library(ZeroccPasses STATIC ${sources})
add_dependencies(ZeroccPasses ZeroccPassesIncGen ZeroccPlanSchema)
target_link_libraries(ZeroccPasses PUBLIC ZeroccFormats ZeroccSched)
zerocc_use_mlir(ZeroccPasses)

add_subdirectory(codegen)
