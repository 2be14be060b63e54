zerocc_dialect(Graph graph Derivatives.cpp ElementwiseDerivatives.cpp Evaluator.cpp
               GraphDialect.cpp Loss.cpp TensorBuilder.cpp Verifiers.cpp)
