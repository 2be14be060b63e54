# A build, an install and a wheel all have the packages in lib/zerocc/python, and each command in bin
# is a copy of `launcher`, which looks there.

set(folder lib/zerocc/python)
set(commands zerocc-convert zerocc-decode zerocc-doctor zerocc-export zerocc-fetch zerocc-report
             zerocc-tokenize)

# In a build that folder is a link to this one, so the commands run the very files that are tested.
file(REMOVE_RECURSE ${PROJECT_BINARY_DIR}/${folder}) # it does not follow a link
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/zerocc)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/${folder} SYMBOLIC)
install(DIRECTORY zerocc zerocc_tools DESTINATION ${folder} COMPONENT python
        PATTERN __pycache__ EXCLUDE)

set(bin bin)
if(SKBUILD)
  # This is the environment's bin too, but pip points the first line of its scripts at its Python.
  set(bin ${SKBUILD_SCRIPTS_DIR})
  # `import zerocc` then needs no PYTHONPATH. The path starts at lib/pythonX.Y/site-packages.
  file(CONFIGURE OUTPUT zerocc.pth CONTENT "../../../${folder}\n")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/zerocc.pth DESTINATION ${SKBUILD_PLATLIB_DIR}
          COMPONENT python)
endif()

foreach(command ${commands})
  configure_file(launcher ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${command} COPYONLY)
  install(PROGRAMS launcher DESTINATION ${bin} RENAME ${command} COMPONENT python)
endforeach()
