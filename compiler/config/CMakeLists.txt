# The built-in hardware files become string literals.
set(literals)
foreach(name h100-sxm h200-sxm a100-80gb b200 rtx-4090 rtx-5090)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hardware/${name}.json)
  file(READ hardware/${name}.json text)
  string(APPEND literals "R\"json(${text})json\",\n")
endforeach()
file(CONFIGURE OUTPUT BuiltInHardware.inc CONTENT "@literals@" @ONLY)

add_library(ZeroccConfig STATIC DeepSpeedConfig.cpp Extensions.cpp Field.cpp ForeignFlags.cpp
                                Hardware.cpp Keys.cpp LlamaFactory.cpp LowPrecision.cpp Machine.cpp Resolve.cpp
                                Units.cpp Yaml.cpp)
target_include_directories(ZeroccConfig SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(ZeroccConfig PUBLIC ZeroccFormats
                      PRIVATE ZeroccLlvmLibraries ${YAML_LIBRARY} ${CMAKE_DL_LIBS})
zerocc_use_base(ZeroccConfig)
