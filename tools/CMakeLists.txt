add_executable(zerocc-kernel-bench bench/KernelBench.cpp)
target_link_libraries(zerocc-kernel-bench PRIVATE ZeroccKernelsCpu ZeroccBase)

add_subdirectory(driver)
add_subdirectory(dump)
add_subdirectory(python)

add_executable(zerocc-opt zerocc-opt.cpp)
target_link_libraries(zerocc-opt PUBLIC ZeroccCodegen ZeroccPasses)
zerocc_use_mlir(zerocc-opt)
target_compile_definitions(zerocc-opt PRIVATE ZEROCC_VERSION="${PROJECT_VERSION}")

add_executable(zerocc-migration-page MigrationPage.cpp)
target_link_libraries(zerocc-migration-page PUBLIC ZeroccConfig)
zerocc_use_base(zerocc-migration-page)

add_executable(zerocc-operator-page OperatorPage.cpp)
target_link_libraries(zerocc-operator-page PUBLIC ZeroccAten)
zerocc_use_base(zerocc-operator-page)

add_executable(zerocc-option-page OptionPage.cpp)
target_link_libraries(zerocc-option-page PUBLIC ZeroccPasses)
zerocc_use_mlir(zerocc-option-page)
