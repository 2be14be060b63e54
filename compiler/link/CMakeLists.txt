add_library(ZeroccLink STATIC Link.cpp Runner.cpp SharedLibrary.cpp)
target_link_libraries(ZeroccLink PUBLIC ZeroccCodegen ZeroccFormats PRIVATE ZeroccLld)
zerocc_use_mlir(ZeroccLink)
