find_program(FLATC flatc REQUIRED)
add_custom_command(
  OUTPUT Plan_generated.h PlanV2_generated.h
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api
          ${CMAKE_CURRENT_SOURCE_DIR}/Plan.fbs
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums ${CMAKE_CURRENT_SOURCE_DIR}/PlanV2.fbs
  DEPENDS Plan.fbs PlanV2.fbs)
add_custom_target(ZeroccPlanSchema DEPENDS Plan_generated.h)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
add_library(ZeroccFormats STATIC ${sources})
add_dependencies(ZeroccFormats ZeroccPlanSchema)
target_link_libraries(ZeroccFormats PUBLIC ZeroccBase ZeroccCalls
                      PRIVATE ${MINIZIP_LIBRARY} ${ZLIB_STATIC_LIBRARY})
