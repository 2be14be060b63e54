# The graph and the operators need no MLIR, and compile faster without it.
add_library(
  ZeroccAten STATIC
  Call.cpp CustomBackward.cpp Einsum.cpp Functions.cpp MergedInputs.cpp Operators.cpp Program.cpp
  operators/Activations.cpp operators/Arithmetic.cpp operators/Creation.cpp operators/Indexing.cpp
  operators/Layers.cpp operators/Losses.cpp operators/Reductions.cpp operators/Shapes.cpp
  operators/Windows.cpp)
target_link_libraries(ZeroccAten PUBLIC ZeroccFormats ZeroccTorch)
zerocc_use_base(ZeroccAten)

add_library(ZeroccTorch STATIC Columns.cpp Filler.cpp MeanLoss.cpp Precision.cpp RowFlow.cpp
                               State.cpp Tensor.cpp Translate.cpp Variable.cpp)
target_link_libraries(ZeroccTorch PUBLIC ZeroccAten ZeroccPasses)
zerocc_use_mlir(ZeroccTorch)
