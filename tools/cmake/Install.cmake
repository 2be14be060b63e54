# The tools find everything else relative to themselves, so the folders have fixed names.

set(tools zerocc zerocc-dump zerocc-opt)
if(NOT ZEROCC_PORTABLE)
  set_target_properties(${tools} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

install(TARGETS ${tools} DESTINATION bin COMPONENT native)
install(DIRECTORY examples DESTINATION share/zerocc COMPONENT native)
