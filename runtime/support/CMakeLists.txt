# fmt and Boost.JSON are linked statically, so that a compiled binary needs neither.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
add_library(ZeroccSupport STATIC ${sources})
target_link_libraries(ZeroccSupport PUBLIC Boost::json)
zerocc_precompile(ZeroccSupport Precompiled.h "${fmt_VERSION} ${Boost_VERSION}")
