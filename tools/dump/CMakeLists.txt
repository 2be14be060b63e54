# The page's parts become one string literal.
file(READ page/Page.html page)
file(READ page/Page.css style)
file(READ page/Model.js model)
file(READ page/Chart.js chart)
file(READ page/Page.js script)
string(CONFIGURE "${page}" page @ONLY)
file(CONFIGURE OUTPUT Page.inc CONTENT "R\"page(@page@)page\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             page/Page.html page/Page.css page/Model.js page/Chart.js page/Page.js)

add_library(ZeroccReport STATIC Figures.cpp Html.cpp Json.cpp Links.cpp Summary.cpp Tables.cpp)
target_link_libraries(ZeroccReport PUBLIC ZeroccProfile)
zerocc_use_base(ZeroccReport)

add_executable(zerocc-dump Main.cpp)
target_link_libraries(zerocc-dump PRIVATE ZeroccReport ZeroccRunFlags)
