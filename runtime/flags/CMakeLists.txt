# What the commands share with a training binary.
add_library(ZeroccRunFlags STATIC Conventions.cpp DataFlags.cpp Hyperparameters.cpp RunFlags.cpp)
set_property(SOURCE Conventions.cpp PROPERTY COMPILE_DEFINITIONS
             ZEROCC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ZeroccRunFlags PUBLIC ZeroccFormats)
