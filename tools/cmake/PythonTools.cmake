# The Python tools lie in the build folder as they do when installed. A wheel has them as a package.

set(package ${PROJECT_SOURCE_DIR}/tools/zerocc_tools)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS ${package}/*.py)
list(REMOVE_ITEM modules ${package}/launcher.py)

set(copies)
function(zerocc_copy source copy)
  add_custom_command(OUTPUT ${copy} COMMAND ${CMAKE_COMMAND} -E copy ${source} ${copy}
                     DEPENDS ${source})
  set(copies ${copies} ${copy} PARENT_SCOPE)
endfunction()

foreach(module ${modules})
  cmake_path(RELATIVE_PATH module BASE_DIRECTORY ${package} OUTPUT_VARIABLE name)
  cmake_path(GET name PARENT_PATH folder)
  zerocc_copy(${module} ${PROJECT_BINARY_DIR}/lib/zerocc/python/zerocc_tools/${name})
  install(FILES ${module} DESTINATION lib/zerocc/python/zerocc_tools/${folder} COMPONENT python)
endforeach()

foreach(name zerocc-convert zerocc-export zerocc-fetch zerocc-tokenize)
  zerocc_copy(${package}/launcher.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  install(PROGRAMS ${package}/launcher.py DESTINATION bin RENAME ${name} COMPONENT python)
endforeach()

add_custom_target(ZeroccPythonTools ALL DEPENDS ${copies})
