# fmt and Boost.JSON are linked statically, so that a compiled binary needs neither.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
add_library(ZeroccBase STATIC ${sources})
target_link_libraries(ZeroccBase PUBLIC Boost::json ZeroccFmt PRIVATE ${ZLIB_STATIC_LIBRARY})
zerocc_precompile(ZeroccBase Precompiled.h "${fmt_VERSION} ${Boost_VERSION}")
