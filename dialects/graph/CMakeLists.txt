# The `graph` dialect. A new library call needs no line here.
file(GLOB calls CONFIGURE_DEPENDS calls/*.cpp)
zerocc_dialect(Graph graph Attributes.cpp Derivatives.cpp ElementwiseDerivatives.cpp Evaluator.cpp
               GraphDialect.cpp LibraryCall.cpp Loss.cpp TensorBuilder.cpp Verifiers.cpp ${calls})
target_link_libraries(ZeroccGraph PUBLIC ZeroccCalls)
