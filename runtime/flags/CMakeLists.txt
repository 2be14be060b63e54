# What the commands share with a training binary.
add_library(ZeroccRunFlags STATIC DataFlags.cpp Hyperparameters.cpp RunFlags.cpp)
set_property(SOURCE RunFlags.cpp PROPERTY COMPILE_DEFINITIONS ZEROCC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ZeroccRunFlags PUBLIC ZeroccFormats)
