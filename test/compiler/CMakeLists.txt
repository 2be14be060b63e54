zerocc_unit_test(config-test SOURCES ConfigTest.cpp HardwareTest.cpp LIBRARIES ZeroccConfig)
target_compile_definitions(
  config-test PRIVATE ZEROCC_HARDWARE_FOLDER="${PROJECT_SOURCE_DIR}/compiler/config/hardware")
target_compile_options(config-test PRIVATE -O0)

zerocc_unit_test(import-test SOURCES ImportTest.cpp LIBRARIES ZeroccImport)
zerocc_use_mlir(import-test)

zerocc_unit_test(driver-test SOURCES DriverTest.cpp LlamaFactoryTest.cpp LIBRARIES ZeroccDriver)
target_compile_options(driver-test PRIVATE -O0)

zerocc_unit_test(pipeline-test SOURCES EstimateTest.cpp LIBRARIES ZeroccImport ZeroccPipeline)
zerocc_use_mlir(pipeline-test)
